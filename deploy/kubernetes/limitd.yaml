# A three-node cluster. Push an image built from the Dockerfile, name it below, and then:
#
#   kubectl create secret generic limitd --from-literal=password=...
#   kubectl apply -f deploy/kubernetes/limitd.yaml
#
# Applications connect to limitd:6379. To shrink it, CLUSTER FORGET the last pod's node before scaling down.

apiVersion: v1
kind: Service
metadata:
  name: limitd-nodes
spec:
  clusterIP: None
  # A node is ready only once it has found the others, so their names must resolve before that.
  publishNotReadyAddresses: true
  selector: {app: limitd}
  ports:
    - {name: peers, port: 7379}
---
apiVersion: v1
kind: Service
metadata:
  name: limitd
spec:
  selector: {app: limitd}
  ports:
    - {name: resp, port: 6379}
    - {name: http, port: 9379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: limitd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: limitd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: limitd
spec:
  serviceName: limitd-nodes
  replicas: 3
  # No node is ready until all three have started.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app: limitd}
  template:
    metadata:
      labels: {app: limitd}
    spec:
      # A stopping node hands its slots over first.
      terminationGracePeriodSeconds: 40
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: limitd}
      containers:
        - name: limitd
          image: limitd
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: LIMITD_PASSWORD
              valueFrom: {secretKeyRef: {name: limitd, key: password}}
            - {name: LIMITD_DATA_DIR, value: /data}
            - {name: LIMITD_CLUSTER_LISTEN, value: ":7379"}
            - {name: LIMITD_ADVERTISE, value: "$(POD).limitd-nodes.$(NAMESPACE).svc"}
            - {name: LIMITD_JOIN, value: "limitd-0.limitd-nodes:7379,limitd-1.limitd-nodes:7379,limitd-2.limitd-nodes:7379"}
            - {name: LIMITD_BOOTSTRAP_EXPECT, value: "3"}
          ports:
            - {name: resp, containerPort: 6379}
            - {name: peers, containerPort: 7379}
            - {name: http, containerPort: 9379}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}

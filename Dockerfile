ARG GO_IMAGE=golang:1.27
FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/limitd ./cmd/limitd \
    && mkdir /out/data

FROM scratch
# For "limitd import rediss://", and for nodes whose certificates come from a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/limitd /limitd
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# These addresses are beyond loopback, so limitd starts only with LIMITD_PASSWORD,
# LIMITD_PASSWORD_FILE or LIMITD_NO_AUTH=true.
ENV LIMITD_LISTEN=:6379 LIMITD_HTTP=:9379
EXPOSE 6379 9379
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["/limitd", "ping"]
ENTRYPOINT ["/limitd"]

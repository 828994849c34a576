'use strict'
const { randomBytes } = require('crypto')
const { setTimeout: sleep } = require('timers/promises')

const host = '127.0.0.1'
const LIMIT = 5
const MINUTE = 60000

module.exports = (port, fail) => {
  const key = () => 'swapin' + randomBytes(6).toString('hex')
  const check = (ok, what) => { if (!ok) throw new Error(what) }
  const eq = (got, want, what) => {
    const [g, w] = [JSON.stringify(got), JSON.stringify(want)]
    check(g === w, `${what}: got ${g}, want ${w}`)
  }
  const within = (got, lo, hi, what) => check(got >= lo && got <= hi, `${what}: got ${got}, want ${lo}..${hi}`)
  const until = async (cond, what) => {
    for (let i = 0; i < 150; i++) { if (await cond()) return; await sleep(20) }
    throw new Error(`never happened: ${what}`)
  }

  // Clients keep their default settings apart from the address.
  const ioredis = (opts) => new (require('ioredis'))({ host, port, ...opts }).on('error', fail)
  const nodeRedis = (opts) => require('redis').createClient({ socket: { host, port }, ...opts }).on('error', fail).connect()

  // A bare socket, so that it does not depend on the client under test.
  const scriptFlush = () => new Promise((resolve, reject) => {
    const s = require('net').connect(port, host).on('error', reject)
    s.write('*2\r\n$6\r\nSCRIPT\r\n$5\r\nFLUSH\r\n')
    s.once('data', (d) => { s.destroy(); String(d) === '+OK\r\n' ? resolve() : reject(new Error(`SCRIPT FLUSH: ${d}`)) })
  })

  // make(windowMs) gives { take(key) -> { allowed, remaining, retryMs }, reset(key) where the library has one }.
  async function contract (make, { flush = true } = {}) {
    const l = await make(MINUTE)
    const eight = async (k, phase) => {
      for (let i = 1; i <= 8; i++) {
        const r = await l.take(k)
        eq(r.allowed, i <= LIMIT, `${phase}: call ${i} allowed`)
        eq(r.remaining, Math.max(0, LIMIT - i), `${phase}: call ${i} remaining`)
        if (!r.allowed) within(r.retryMs, MINUTE - 11000, MINUTE + 1000, `${phase}: call ${i} retry-after ms`)
      }
    }
    const k = key()
    await eight(k, 'sequential')
    if (l.reset) { await l.reset(k); await eight(k, 'after reset') }

    const c = key()
    const burst = await Promise.all(Array.from({ length: 50 }, () => l.take(c)))
    eq(burst.filter((r) => r.allowed).length, LIMIT, 'admitted of 50 concurrent')

    if (flush) {
      await scriptFlush()
      eq((await l.take(k)).allowed, false, 'spent key allowed after SCRIPT FLUSH')
      await eight(key(), 'after SCRIPT FLUSH')
    }

    const short = await make(1000)
    const e = key()
    await until(async () => !(await short.take(e)).allowed, 'a refusal in a 1 s window')
    await sleep(1200)
    eq((await short.take(e)).allowed, true, 'allowed once the window has passed')
  }

  return { host, port, LIMIT, key, check, eq, within, until, sleep, ioredis, nodeRedis, scriptFlush, contract }
}

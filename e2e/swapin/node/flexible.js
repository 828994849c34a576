'use strict'
// The check of rate-limiter-flexible. store has the options that name its client.
const { RateLimiterRedis } = require('rate-limiter-flexible')

module.exports = async (t, store) => {
  await t.contract((ms) => {
    const l = new RateLimiterRedis({ ...store, points: t.LIMIT, duration: ms / 1000 })
    const shape = (allowed) => (r) => {
      if (r instanceof Error) throw r
      return { allowed, remaining: r.remainingPoints, retryMs: r.msBeforeNext }
    }
    return { take: (k) => l.consume(k).then(shape(true), shape(false)), reset: (k) => l.delete(k) }
  })

  const l = new RateLimiterRedis({ ...store, points: t.LIMIT, duration: 60 })
  const k = t.key()
  t.eq(await l.get(k), null, 'get of an unknown key')
  t.eq((await l.penalty(k, 3)).consumedPoints, 3, 'after penalty')
  t.eq((await l.reward(k, 1)).consumedPoints, 2, 'after reward')
  await l.block(k, 30)
  const r = await l.get(k)
  t.eq(r.remainingPoints, 0, 'remaining when blocked')
  t.within(r.msBeforeNext, 20000, 30000, 'block time')

  const forever = new RateLimiterRedis({ ...store, points: t.LIMIT, duration: 0 })
  const f = t.key()
  t.eq((await forever.consume(f)).msBeforeNext, -1, 'a quota without expiry')
  t.eq(await forever.delete(f), true, 'delete')
}

<?php
// Usage: php phpredis.php PORT   The phpredis client, with a limiter in each of the three usual styles.
const LIMIT = 5;

function eq($got, $want, string $what): void
{
    if ($got !== $want) {
        printf("FAIL phpredis: %s: got %s, want %s\n", $what, json_encode($got), json_encode($want));
        exit(1);
    }
}

$redis = new Redis();
$redis->pconnect('127.0.0.1', (int) $argv[1], 5);
eq($redis->select(2), true, 'SELECT');
$redis->setOption(Redis::OPT_PREFIX, 'php:');

$script = "local n = redis.call('HINCRBY', KEYS[1], 'count', 1)
if n == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {n <= tonumber(ARGV[2]), n}";

$limiters = [
    'transaction' => function (string $key, int $ms) use ($redis): bool {
        return $redis->multi()->set($key, 0, ['nx', 'px' => $ms])->incr($key)->exec()[1] <= LIMIT;
    },
    'pipeline' => function (string $key, int $ms) use ($redis): bool {
        $now = microtime(true) * 1000;
        return $redis->pipeline()->zRemRangeByScore($key, '-inf', (string) ($now - $ms))
            ->zAdd($key, $now, uniqid('', true))->zCard($key)->pExpire($key, $ms)->exec()[2] <= LIMIT;
    },
    'script' => function (string $key, int $ms) use ($redis, $script): bool {
        $args = [$key, $ms, LIMIT];
        return ($redis->evalSha(sha1($script), $args, 1) ?: $redis->eval($script, $args, 1))[0] === 1;
    },
];

$spent = [true, true, true, true, true, false, false, false];
foreach ($limiters as $name => $take) {
    $eight = fn (string $key, int $ms) => array_map(fn () => $take($key, $ms), range(1, 8));
    eq($eight($name, 60000), $spent, "$name: sequential");
    eq($redis->script('flush'), true, 'SCRIPT FLUSH');
    eq($take($name, 60000), false, "$name: a spent key after SCRIPT FLUSH");
    eq($redis->del($name), 1, "$name: keys deleted");
    eq($eight($name, 60000), $spent, "$name: after reset");
    eq($eight("$name:short", 1000), $spent, "$name: a 1 s window");
}
usleep(1200000);
foreach ($limiters as $name => $take) {
    eq($take("$name:short", 1000), true, "$name: once the window has passed");
}

$redis->watch('watched');
$redis->set('watched', 1);
eq($redis->multi()->incr('watched')->exec(), false, 'EXEC after a watched key changed');
echo "ok phpredis\n";

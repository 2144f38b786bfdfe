//! The connection to Redis.

use std::time::Duration;

use redis::{AsyncConnectionConfig, RedisResult, aio::MultiplexedConnection};
use tokio::time::{Instant, sleep};

use super::messages::Message;
use crate::base::RedisAddress;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Redis keeps no message, and after its restart the bridges have to come back too. So a new connection waits this
/// long for them.
const MAX_WAIT_FOR_SUBSCRIBERS: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Redis may carry out a request whose answer never came, even after the request has been repeated. So it keeps the
/// position itself, for a week, and publishes only what follows that.
const PUBLISH_ONCE: &str = "
    if tonumber(redis.call('GET', KEYS[1]) or 0) > tonumber(ARGV[1]) then return false end
    redis.call('SET', KEYS[1], ARGV[2], 'EX', 604800)
    local subscribers = 0
    for i = 3, #ARGV, 2 do subscribers = redis.call('PUBLISH', ARGV[i], ARGV[i + 1]) end
    return subscribers";

/// The messages of the change feed's rows after `from`, up to `to`.
pub(super) struct Events {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) messages: Vec<Message>,
}

pub(super) struct Connection(MultiplexedConnection);

impl Connection {
    /// Gives that many subscribers some time to come.
    pub(super) async fn open(address: &RedisAddress, subscribers: usize) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let mut connection = Self(address.0.get_multiplexed_async_connection_with_config(&config).await?);
        let deadline = Instant::now() + MAX_WAIT_FOR_SUBSCRIBERS;
        // A broken connection shows at its next use.
        while connection.count_subscribers().await.is_ok_and(|count| count < subscribers)
            && Instant::now() < deadline
        {
            sleep(POLL_INTERVAL).await;
        }
        Ok(connection)
    }

    /// How far Redis has published, by its own record at `key`.
    pub(super) async fn position(&mut self, key: &str) -> RedisResult<Option<u64>> {
        redis::cmd("GET").arg(key).query_async(&mut self.0).await
    }

    /// Gives the number of subscribers, or `None` if Redis has passed `from` and so has published nothing.
    pub(super) async fn publish(&mut self, key: &str, events: &Events) -> RedisResult<Option<usize>> {
        let mut script = redis::cmd("EVAL");
        script.arg(PUBLISH_ONCE).arg(1).arg(key).arg(events.from).arg(events.to);
        for Message { channel, payload } in &events.messages {
            script.arg(channel).arg(payload);
        }
        script.query_async(&mut self.0).await
    }

    /// Those with a pattern, as the bridges are. `PUBSUB NUMPAT` would count two with one pattern once.
    async fn count_subscribers(&mut self) -> RedisResult<usize> {
        let clients: String =
            redis::cmd("CLIENT").arg(&["LIST", "TYPE", "pubsub"]).query_async(&mut self.0).await?;
        Ok(clients.lines().filter(|client| !client.contains(" psub=0 ")).count())
    }
}

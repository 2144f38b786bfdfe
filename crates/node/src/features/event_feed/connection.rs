//! The connection to Redis.

use std::time::Duration;

use redis::{AsyncConnectionConfig, RedisResult, aio::MultiplexedConnection};
use tokio::time::{Instant, sleep};

use super::messages::{CHANNEL_PREFIX, Message};
use crate::base::RedisAddress;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Redis keeps no message, and after its restart the bridges have to come back too. So a new connection waits this
/// long for a subscriber.
const MAX_WAIT_FOR_SUBSCRIBER: Duration = Duration::from_secs(15);
/// Redis cannot count subscribers that share a pattern. A second bridge gets this long to follow the first.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Connection(MultiplexedConnection);

impl Connection {
    pub(super) async fn open(address: &RedisAddress, follows_failure: bool) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let mut connection = Self(address.0.get_multiplexed_async_connection_with_config(&config).await?);
        let deadline = Instant::now() + MAX_WAIT_FOR_SUBSCRIBER;
        while connection.lacks_subscriber().await && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
        if follows_failure {
            sleep(WAIT_FOR_OTHERS).await;
        }
        Ok(connection)
    }

    /// Publishes all or none. With no message it shows whether Redis is still there.
    pub(super) async fn publish(&mut self, messages: &[Message]) -> RedisResult<()> {
        if messages.is_empty() {
            return redis::cmd("PING").exec_async(&mut self.0).await;
        }
        let mut transaction = redis::pipe();
        for Message { channel, payload } in messages {
            transaction.publish(channel, payload).ignore();
        }
        transaction.atomic().exec_async(&mut self.0).await
    }

    /// False if Redis does not say. A broken connection shows at the next publishing.
    async fn lacks_subscriber(&mut self) -> bool {
        let mut questions = redis::pipe();
        questions.cmd("PUBSUB").arg("NUMPAT").cmd("PUBSUB").arg("CHANNELS").arg(format!("{CHANNEL_PREFIX}*"));
        let answers: RedisResult<(u64, Vec<Vec<u8>>)> = questions.query_async(&mut self.0).await;
        answers.is_ok_and(|(patterns, channels)| patterns == 0 && channels.is_empty())
    }
}

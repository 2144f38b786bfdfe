use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

/// A fixed loopback address in front of a server that can be unplugged or swapped. It keeps what it carries there.
#[derive(Clone)]
pub(crate) struct Wire {
    pub(crate) url: String,
    target: watch::Sender<Option<String>>,
    connections: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Wire {
    pub(crate) async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let wire = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            target: watch::channel(None).0,
            connections: Arc::default(),
        };
        let shared = wire.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().carry(client));
            }
        });
        wire
    }

    /// Breaks the open connections too.
    pub(crate) fn plug(&self, url: &str) {
        self.target.send_replace(Some(url.trim_start_matches("http://").into()));
    }

    pub(crate) fn unplug(&self) {
        self.target.send_replace(None);
    }

    /// The request lines that servers have sent since the last call. The parts of a batch are not among them.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        let sent: Vec<u8> = self.connections.lock().unwrap().iter_mut().flat_map(std::mem::take).collect();
        let text = String::from_utf8_lossy(&sent);
        let heads = text.split("\r\n\r\n").filter(|head| head.contains("user-agent: precast-server/"));
        let request_line = |head: &str| {
            let line = head.split_once(" HTTP/1.1\r\n").unwrap().0;
            line[line.rfind("GET /").max(line.rfind("POST /")).unwrap()..].to_owned()
        };
        heads.map(request_line).collect()
    }

    /// How many commits have been sent since the last [`Self::take_requests`], alone or in batches.
    pub(crate) fn commits_carried(&self) -> usize {
        let sent = self.connections.lock().unwrap().concat();
        memchr::memmem::find_iter(&sent, "POST /api/v2/commit ").count()
    }

    async fn carry(self, mut client: TcpStream) -> Option<()> {
        let mut target = self.target.subscribe();
        let address = target.borrow_and_update().clone()?;
        let mut server = TcpStream::connect(address).await.ok()?;
        client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
        let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
            (client.split(), server.split());
        let number = {
            let mut connections = self.connections.lock().unwrap();
            connections.push(Vec::new());
            connections.len() - 1
        };
        let forward = async {
            let mut buffer = vec![0; 16_384];
            while let length @ 1.. = from_client.read(&mut buffer).await.ok()? {
                self.connections.lock().unwrap()[number].extend(&buffer[..length]);
                to_server.write_all(&buffer[..length]).await.ok()?;
            }
            Some(())
        };
        tokio::select! {
            _ = forward => None,
            _ = tokio::io::copy(&mut from_server, &mut to_client) => None,
            _ = target.changed() => None,
        }
    }
}

//! A network link on loopback, which can be cut and can delay what it carries.

use std::{
    net::SocketAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{mpsc, watch},
    task::spawn_blocking,
};

pub(crate) struct Link {
    pub(crate) address: SocketAddr,
    /// Where it leads. A change breaks the open connections.
    pub(crate) target: watch::Sender<Option<SocketAddr>>,
    /// Changes with each connection that it carries.
    pub(crate) connections: watch::Receiver<()>,
}

impl Link {
    pub(crate) async fn new(round_trip: Duration) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, (target, targets), (connected, connections)) =
            (listener.local_addr()?, watch::channel(None), watch::channel(()));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, targets.clone(), connected.clone(), round_trip / 2));
            }
        });
        Ok(Self { address, target, connections })
    }
}

async fn carry(
    client: TcpStream,
    mut target: watch::Receiver<Option<SocketAddr>>,
    connected: watch::Sender<()>,
    delay: Duration,
) -> Option<()> {
    let address = (*target.borrow_and_update())?;
    connected.send_replace(());
    let server = TcpStream::connect(address).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::select! {
        _ = copy_late(from_client, to_server, delay) => None,
        _ = copy_late(from_server, to_client, delay) => None,
        _ = target.changed() => None,
    }
}

async fn copy_late(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> Option<()> {
    let (sender, mut pieces) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    };
    let write = async move {
        while let Some((due, piece)) = pieces.recv().await {
            // Tokio's timers round up to a millisecond.
            if Instant::now() < due {
                spawn_blocking(move || thread::sleep(due.saturating_duration_since(Instant::now())))
                    .await
                    .ok()?;
            }
            to.write_all(&piece).await.ok()?;
        }
        Some(())
    };
    tokio::join!(read, write).1
}

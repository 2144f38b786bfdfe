//! The ways to a database: several hosts, and a pooler.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::{Command, Stdio},
};

use futures_util::TryStreamExt;
use precast_client::Client;
use precast_protocol::{SecretKey, Signer};

use super::key;
use crate::harness::{cluster::Cluster, *};

/// Registers, writes, reads, and hears of the write, which takes every sort of connection.
async fn use_server_on(folder: &Path, database: &str) {
    let process = Process::serve(folder, &format!("--registration open --database {database}"));
    let signer = Signer::master(SecretKey::generate());
    let (post, client) =
        (key(&signer, "post"), Client::builder(&process.url).signer(signer).retries(0).build().unwrap());
    client.register(None, None).await.unwrap();
    let mut events = client.subscribe(&[&post]).await.unwrap();
    client.commit(&record(&post)).await.unwrap();
    client.resolve(&post).await.unwrap();
    assert_eq!(events.try_next().await.unwrap().unwrap().uri, post);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_next_host_is_tried_when_the_first_does_not_answer() {
    let (folder, cluster) = Cluster::throw_away().unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let others = format!("@{},127.0.0.1:{},", silent.local_addr().unwrap(), free_port());
    use_server_on(folder.path(), &cluster.url("postgres").replace('@', &others)).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn pgbouncer_in_session_mode_works_with_its_defaults() {
    let (folder, cluster) = Cluster::throw_away().unwrap();
    let (direct, port) = (cluster.url("postgres"), free_port());
    let direct_port = direct.split([':', '/']).nth(4).unwrap();
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={direct_port} user=postgres\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = session\n"
    );
    fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
    // Like PostgreSQL, it does not run as root. Debian keeps it off a user's PATH.
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let mut pooler = Command::new("pgbouncer");
    pooler.arg("pgbouncer.ini").env("PATH", path).uid(cluster.folder().metadata().unwrap().uid());
    let _pooler = Running(pooler.current_dir(folder.path()).stderr(Stdio::null()).spawn().unwrap());
    eventually(async || TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
    use_server_on(folder.path(), &direct.replace(direct_port, &port.to_string())).await;
}

//! The yardstick for serving files: nginx with one process, `sendfile` and no access log.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail};

use crate::server::Server;

/// Serves the files in `folder`.
pub(crate) fn serve(folder: &Path) -> Result<Server> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; sendfile on; tcp_nopush on; keepalive_requests 100000000;
            server {{ listen {address}; root .; }}
        }}"
    );
    fs::write(folder.join("nginx.conf"), settings)?;
    let child = Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder).spawn();
    let server = Server::listening_at(child.context("cannot run nginx")?, address);
    for _ in 0..100 {
        if TcpStream::connect(address).is_ok() {
            return Ok(server);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("nginx did not start")
}

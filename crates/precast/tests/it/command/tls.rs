//! https, with the operator's certificate and with ACME.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
};

use http_body_util::{BodyExt, Empty};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use tokio::net::TcpStream;

use crate::harness::*;

/// Writes `NAME.pem` and `NAME.key`, for localhost.
pub(super) fn self_signed(folder: &Path, name: &str) -> Vec<u8> {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout {name}.key -out {name}.pem \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    );
    succeeds(Command::new("openssl").args(arguments.split_whitespace()).current_dir(folder));
    fs::read(folder.join(format!("{name}.pem"))).unwrap()
}

/// Gets a path over HTTP/2, and gives the certificate and the body.
async fn get(url: &str, path: &str, root: &[u8]) -> anyhow::Result<(CertificateDer<'static>, Vec<u8>)> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(root)?)?;
    let mut config =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    let stream = TcpStream::connect(url.strip_prefix("https://").unwrap()).await?;
    let stream =
        tokio_rustls::TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, stream).await?;
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    let certificate = stream.get_ref().1.peer_certificates().unwrap()[0].clone();
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender
        .send_request(hyper::Request::get(format!("https://localhost{path}")).body(Empty::<&[u8]>::new())?)
        .await?;
    assert_eq!(response.status(), 200);
    Ok((certificate, response.into_body().collect().await?.to_bytes().into()))
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn the_operators_certificate_serves_both_versions_of_http_and_plain_http_leads_there() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, root) = (folder.path(), self_signed(folder.path(), "own"));
    self_signed(folder, "other");
    for (flags, cause) in [
        ("own.pem --tls-key other.key", "does not go with"),
        ("own.key --tls-key own.pem", "has no certificate"),
    ] {
        fails(
            &mut precast(folder, &format!("serve --offline --listen 127.0.0.1:0 --tls-cert {flags}")),
            cause,
        );
    }
    let process = Process::serve(
        folder,
        "--tls-cert own.pem --tls-key own.key --redirect-listen 127.0.0.1:0 --domain a.test",
    );
    let (_, discovery) = get(&process.url, "/.well-known/concrnt", &root).await.unwrap();

    let client = reqwest::Client::builder()
        .no_proxy()
        .http1_only()
        .tls_certs_only([reqwest::Certificate::from_pem(&root).unwrap()]);
    let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let old = client
        .get(format!("{}/.well-known/concrnt", process.url.replace("127.0.0.1", "localhost")))
        .send()
        .await
        .unwrap();
    assert_eq!((old.version(), old.bytes().await.unwrap().into()), (hyper::Version::HTTP_11, discovery));
    let plain = client.get(format!("{}/explore?a=b", process.redirect_url)).send().await.unwrap();
    assert_eq!(
        (plain.status().as_u16(), plain.headers()["location"].to_str().unwrap()),
        (308, "https://a.test/explore?a=b")
    );
}

#[tokio::test]
#[ignore = "needs pebble and openssl"]
async fn a_certificate_is_obtained_renewed_and_kept_through_a_restore() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, authority) = (folder.path(), self_signed(folder.path(), "pebble"));
    let [acme, management, port] = [(); 3].map(|()| free_port());
    let config = json!({"pebble": {
        "listenAddress": format!("127.0.0.1:{acme}"), "managementListenAddress": format!("127.0.0.1:{management}"),
        "certificate": "pebble.pem", "privateKey": "pebble.key", "httpPort": port, "tlsPort": port, "certificateValidityPeriod": 18,
    }});
    fs::write(folder.join("pebble.json"), config.to_string()).unwrap();
    let mut pebble = Command::new("pebble");
    pebble
        .args(["-config", "pebble.json"])
        .envs([("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0")]);
    let pebble = Running(pebble.current_dir(folder).stdout(Stdio::null()).spawn().unwrap());
    let mut root = Vec::new();
    eventually(async || {
        get(&format!("https://127.0.0.1:{management}"), "/roots/0", &authority)
            .await
            .map(|(_, pem)| root = pem)
            .is_ok()
    })
    .await;

    let serve = |data: &str| {
        let flags = format!(
            "--listen 127.0.0.1:{port} --acme you@a.test --acme-directory https://localhost:{acme}/dir --data {data}"
        );
        Process::start(
            precast(folder, &format!("serve --offline {flags}")).env("SSL_CERT_FILE", "pebble.pem"),
        )
    };
    let process = serve("first");
    let (url, mut seen) = (process.url.clone(), Vec::new());
    eventually(async || {
        seen.extend(get(&url, "/.well-known/concrnt", &root).await.map(|(certificate, _)| certificate));
        seen.dedup();
        seen.len() == 2
    })
    .await;

    process.terminate();
    assert!(process.wait().success());
    drop(pebble);
    succeeds(&mut precast(folder, "backup copy --data first"));
    let _restored = serve("copy");
    eventually(async || {
        get(&url, "/.well-known/concrnt", &root).await.is_ok_and(|(certificate, _)| certificate == seen[1])
    })
    .await;
}

#[tokio::test]
async fn a_failed_order_is_not_repeated_within_seconds() {
    let (folder, authority) =
        (tempfile::tempdir().unwrap(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let flags = format!("--acme you@a.test --acme-directory https://{}/dir", authority.local_addr().unwrap());
    let _process = Process::serve(folder.path(), &flags);
    drop(authority.accept().await.unwrap());
    // The library by itself is back after a second.
    assert!(tokio::time::timeout(std::time::Duration::from_secs(3), authority.accept()).await.is_err());
}

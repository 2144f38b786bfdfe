//! `upload` and `files`, and users' files in the operator's commands.

use std::{fs, io::Write, net::TcpStream, process::Command};

use serde_json::{Value, json};

use super::client::Session;
use crate::harness::{cluster::Cluster, *};

fn upload(session: &Session, name: &str, bytes: &[u8]) -> Value {
    fs::write(session.folder.path().join(name), bytes).unwrap();
    json_lines(&mut session.run(&format!("upload {name}"))).remove(0)
}

async fn download(process: &Process, file: &Value, range: &str) -> Vec<u8> {
    let request = http()
        .get(format!("{}{}", process.url, target_of(&file["url"])))
        .header("range", format!("bytes={range}"));
    request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap().into()
}

async fn post(session: &Session, route: &str, body: Value) -> Value {
    let identity: Value =
        serde_json::from_slice(&fs::read(session.folder.path().join("me.json")).unwrap()).unwrap();
    let signer = precast_protocol::Signer::master(identity["secretKey"].as_str().unwrap().parse().unwrap());
    let client = precast_client::Client::builder(&session.process.url).signer(signer).build().unwrap();
    let reply = client
        .send(precast_client::Request::raw(http::Method::POST, route, Some(body.to_string().into())))
        .await
        .unwrap();
    serde_json::from_slice(reply.body()).unwrap()
}

/// Sends the first 12 MB of 20, and leaves the connection open.
async fn begin_upload(session: &Session) -> TcpStream {
    let presigned =
        post(session, "/api/v2/storage/presign", json!({"size": 20_000_000, "sha256": sha256(b"")})).await;
    let mut stream = TcpStream::connect(session.process.url.trim_start_matches("http://")).unwrap();
    write!(
        stream,
        "PUT {} HTTP/1.1\r\nHost: a\r\nContent-Length: 20000000\r\n\r\n",
        target_of(&presigned["content"]["url"])
    )
    .unwrap();
    stream.write_all(&vec![0; 12_000_000]).unwrap();
    stream
}

#[tokio::test]
async fn files_are_uploaded_listed_and_deleted_within_the_settings() {
    let session = Session::with("--file-quota 1.5kB --max-file-size 1KiB");
    let photo = upload(&session, "Photo.JPG", &[1; 1000]);
    assert_eq!(
        (&photo["mime"], download(&session.process, &photo, "0-").await),
        (&json!("image/jpeg"), vec![1; 1000])
    );
    fails(&mut session.run("upload Photo.JPG"), "of your 1500, files take 1000");
    fs::write(session.folder.path().join("large"), [0; 1025]).unwrap();
    fails(&mut session.run("upload large"), "the most is 1024");
    fails(&mut session.run("upload me.json"), "key file");

    assert_eq!(json_lines(&mut session.run("files")), std::slice::from_ref(&photo));
    succeeds(&mut session.run(&format!("files --delete {}", photo["url"].as_str().unwrap())));
    assert_eq!(succeeds(&mut session.run("files")), "");
}

#[tokio::test]
async fn only_what_is_on_is_advertised_and_settings_are_checked() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("a.toml"),
        "media-proxy = false\nfile-quota = 5000\nmax_file_size = \"2 gib\"\nfiles = \"uploads\"",
    )
    .unwrap();
    let process = Process::serve(folder.path(), "--config a.toml");
    let discovery = http()
        .get(format!("{}/.well-known/concrnt", process.url))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        discovery.contains("storage.presign")
            && !discovery.contains("hyperproxy")
            && folder.path().join("uploads").is_dir()
    );
    refuses_to_serve(folder.path(), "--data b --captcha-site-key a", "both of captcha-site-key");
    for (endpoint, cause) in [("http://127.0.0.1:1", "AWS_ALLOW_HTTP"), ("127.0.0.1:1", "has to start with")]
    {
        let mut serve =
            precast(folder.path(), "serve --offline --listen 127.0.0.1:0 --data c --files s3://a/b");
        fails(serve.env("AWS_ENDPOINT", endpoint).env_remove("AWS_ALLOW_HTTP"), cause);
    }
    for (flag, cause) in [
        ("--file-quota lots", "500MB"),
        ("--files gs://a/b", "s3://bucket/prefix"),
        ("--files s3://key:secret@a/b", "AWS_"),
    ] {
        fails(&mut precast(folder.path(), &format!("serve --offline {flag}")), cause);
    }
}

#[tokio::test]
async fn a_kill_leaves_nothing_of_an_upload_and_backups_and_checks_cover_files() {
    let mut session = Session::start();
    let folder = session.folder.path().to_owned();
    let file = upload(&session, "a.bin", &[7; 700_000]);
    let _connection = begin_upload(&session).await;
    eventually(async || sizes_below(&folder.join("precast-data/files")).len() == 2).await;
    session.process.kill();
    let not_ours = folder.join("precast-data/files/incoming/notes.txt");
    fs::write(&not_ours, "keep").unwrap();
    session.process = Process::serve(&folder, "");
    fs::remove_file(not_ours).unwrap();
    assert_eq!(sizes_below(&folder.join("precast-data/files")), [700_000]);

    for command in [
        "backup saved",
        "check --data saved",
        "restore saved --data restored",
        "migrate-store --from restored --to moved --files shared",
    ] {
        succeeds(&mut precast(&folder, command));
    }
    assert_eq!(
        download(&Process::serve(&folder, "--data moved --files shared"), &file, "0-").await,
        [7; 700_000]
    );
    fails(&mut precast(&folder, "check --data moved"), "check --files");

    let saved = folder
        .join("saved/files")
        .join(session.root.trim_start_matches("cckv://"))
        .join(file["id"].as_str().unwrap());
    fs::write(&saved, [8; 700_000]).unwrap();
    fails(&mut precast(&folder, "restore saved --data damaged"), "does not have its SHA-256");
    let mut onto_whole_files = precast(&folder, "restore saved --data again --files shared");
    let output = onto_whole_files.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && said.contains("in shared already") && said.contains("SHA-256"),
        "{said}"
    );
    fs::remove_file(saved).unwrap();
    fails(&mut precast(&folder, "check --data saved"), "users' files are not");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn files_move_into_a_bucket_and_back_and_replicas_share_them() {
    let (s3, (_keep, cluster), mut session) = (S3::start(), Cluster::throw_away().unwrap(), Session::start());
    let (folder, database) = (session.folder.path().to_owned(), cluster.url("postgres"));
    let with_s3 = |arguments: &str| -> Command {
        let mut command = precast(&folder, &format!("{arguments} --files s3://community/our/files"));
        s3.reached_by(&mut command);
        command
    };
    let old = upload(&session, "old.txt", b"from the folder");
    session.process.kill();
    fails(&mut precast(&folder, &format!("migrate-store --from precast-data --to {database}")), "as --files");
    succeeds(&mut with_s3(&format!("migrate-store --from precast-data --to {database}")));

    let without = Process::serve(&folder, &format!("--database {database}"));
    fails(&mut session.run(&format!("upload old.txt --server {}", without.url)), "it takes no uploads");
    assert!(without.log.contains("uploads are off"));

    let serve = || {
        Process::start(&mut with_s3(&format!("serve --offline --listen 127.0.0.1:0 --database {database}")))
    };
    let other = serve();
    session.process = serve();
    let video = Vec::from_iter((0..11_000_000u32).map(|index| (index % 251) as u8));
    let new = upload(&session, "new.mp4", &video);
    assert_eq!(
        (download(&other, &old, "9-").await, download(&other, &new, "6000000-6000009").await),
        (b"folder".into(), video[6_000_000..6_000_010].into())
    );

    let connection = begin_upload(&session).await;
    eventually(async || s3.counts() == [2, 1]).await;
    drop(connection);
    succeeds(&mut session.run(&format!("files --delete {}", old["id"].as_str().unwrap())));
    eventually(async || s3.counts() == [1, 0]).await;

    fails(&mut precast(&folder, &format!("backup saved --database {database}")), "as --files");
    for command in ["check", "backup saved"] {
        succeeds(&mut with_s3(&format!("{command} --database {database}")));
    }
    assert!(download(&Process::serve(&folder, "--data saved"), &new, "0-").await == video);
}

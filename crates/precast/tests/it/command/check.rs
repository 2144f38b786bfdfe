//! `precast check`, on a store whose file has been damaged.

use std::{fs, path::Path};

use precast_client::Client;
use precast_protocol::{Proof, SecretKey, SignedDocument, Signer};

use super::client::Session;
use crate::harness::*;

/// Gives a post that is in a stopped server's store.
async fn fill(folder: &Path) -> SignedDocument {
    let (process, signer) =
        (Process::serve(folder, "--registration open"), Signer::master(SecretKey::generate()));
    let key = format!("cckv://{}/posts/1", signer.ccid());
    let client = Client::builder(&process.url).signer(signer).build().unwrap();
    client.register(None, None).await.unwrap();
    let post = client.commit(&record(&key)).await.unwrap();
    succeeds(&mut precast(folder, "check"));
    post
}

/// Changes the last byte of `bytes` wherever they stand in the store's file.
pub(super) fn damage(data_folder: &Path, bytes: &[u8]) {
    let path = data_folder.join("data.mdb");
    let mut file = fs::read(&path).unwrap();
    let places: Vec<usize> = memchr::memmem::find_iter(&file, bytes).collect();
    assert!(!places.is_empty());
    for place in places {
        let byte = &mut file[place + bytes.len() - 1];
        *byte = if *byte == b'1' { b'2' } else { b'1' };
    }
    fs::write(path, file).unwrap();
}

#[tokio::test]
async fn a_changed_text_or_signature_is_named_and_no_rebuild_hides_it() {
    for is_signature in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let post = fill(folder.path()).await;
        let Proof::Direct { signature } = &post.proof else { panic!() };
        damage(
            &folder.path().join("precast-data"),
            if is_signature { &signature.as_bytes()[..100] } else { b"the text of" },
        );
        fails(&mut precast(folder.path(), "backup copy"), post.ccfs.as_ref().unwrap());
        fails(&mut precast(folder.path(), "check --rebuild --accept"), "1 of 2 documents are damaged");
        let faults = precast(folder.path(), "check").output().unwrap().stdout;
        assert!(faults.starts_with(post.ccfs.unwrap().as_bytes()));
    }
}

#[tokio::test]
async fn damaged_documents_are_purged_once_none_of_them_is_in_use_and_cannot_be_sent_again() {
    let mut session = Session::start();
    session.quietly(&["put posts/1 findable-text", "put posts/2 findable-text", "put posts/3 whole"]);
    let replaced = succeeds(&mut session.run("get posts/2"));
    session.join("bob");
    session.process.kill();
    damage(&session.folder.path().join("precast-data"), b"findable-text");
    session.process = Process::serve(session.folder.path(), "");
    fails(&mut session.guest("backup first"), &format!("at {}/posts/1, received", session.root));

    succeeds(&mut session.run("rm posts/1 --force"));
    fails(&mut session.guest("check --accept"), "once those are deleted");
    succeeds(&mut session.run("put posts/2 another --force --policy none"));
    fails(&mut session.guest("check"), "none of those is in use");
    says(&mut session.guest("check --accept"), "purged ccfs://");

    for command in ["check", "backup second", "restore second --data restored"] {
        succeeds(&mut session.guest(command));
    }
    assert!(session.is_public("posts/2") && session.is_public("posts/3"));
    succeeds(&mut session.run("rm posts/2 --force"));
    let line = serde_json::from_str::<serde_json::Value>(&replaced).unwrap().to_string();
    succeeds(feeding(&mut session.as_user("bob", "import"), &line));
    let commit = http().post(format!("{}/api/v2/commit", session.process.url));
    assert_eq!(
        commit.header("content-type", "application/json").body(replaced).send().await.unwrap().status(),
        200
    );
    fails(&mut session.run("get posts/2"), "404");
    let audited = json_lines(&mut session.guest("audit"));
    assert_eq!(
        Vec::from_iter(audited.iter().map(|entry| &entry["action"])),
        ["accept damage", "make sign-in link"]
    );
}

#[test]
fn no_command_signs_a_policy_from_a_damaged_text() {
    let mut session = Session::start();
    session.quietly(&["put secret old"]);
    succeeds(&mut session.run("share secret --nobody"));
    session.process.kill();
    damage(&session.folder.path().join("precast-data"), br#"\"record:read"#);
    session.process = Process::serve(session.folder.path(), "");
    for command in ["put secret new", "share secret --nobody"] {
        fails(&mut session.run(command), "its text on the server is damaged");
    }
    succeeds(&mut session.run("put secret new --policy private"));
    assert!(!session.is_public("secret"));
}

#[test]
fn damage_beside_a_deleted_text_is_not_purged() {
    let mut session = Session::start();
    session.quietly(&["put posts/1 text --schema https://example.com/findable"]);
    succeeds(&mut session.run("rm posts/1"));
    session.process.kill();
    // Only beside the text does the schema follow its length.
    damage(&session.folder.path().join("precast-data"), b"\x1chttps://example.com/findable");
    fails(&mut session.guest("check --accept"), "restore a backup");
}

#[tokio::test]
async fn a_damaged_index_is_found_and_rebuilt_beside_a_running_server() {
    let folder = tempfile::tempdir().unwrap();
    let post = fill(folder.path()).await;
    let key = post.cckv.unwrap();
    // Only the table of directories has a URI with a short id right behind its final slash.
    let path = folder.path().join("precast-data/data.mdb");
    let (mut file, directory) = (fs::read(&path).unwrap(), key.strip_suffix('1').unwrap().as_bytes());
    for end in
        Vec::from_iter(memchr::memmem::find_iter(&file, directory).map(|start| start + directory.len()))
    {
        if file[end] < b' ' {
            file[end] = 100;
        }
    }
    fs::write(path, file).unwrap();

    let process = Process::serve(folder.path(), "");
    let guest = Client::new(&process.url).unwrap();
    assert_eq!(guest.resolve(&key).await.unwrap_err().status().unwrap(), 404);
    for command in ["check", "backup copy"] {
        fails(&mut precast(folder.path(), command), "run `precast check --rebuild`");
    }
    succeeds(&mut precast(folder.path(), "check --data copy"));
    succeeds(&mut precast(folder.path(), "check --rebuild"));
    guest.resolve(&key).await.unwrap();
}

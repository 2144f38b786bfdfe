//! Backups and restores of what is damaged.

use std::{fs, path::Path};

use super::{check::damage, client::Session};
use crate::harness::*;

/// A stopped server with one post and one tag, and its backup in `whole`.
fn stopped_server() -> (tempfile::TempDir, String) {
    let session = Session::start();
    session.quietly(&["put posts/1 findable-text"]);
    succeeds(&mut session.guest(&format!("users tag {} findable-tag", session.root)));
    succeeds(&mut session.guest("backup whole"));
    (session.folder, format!("{}/posts/1", session.root))
}

fn has_post(folder: &Path, data: &str, post: &str) -> bool {
    let process = Process::serve(folder, &format!("--data {data}"));
    precast(folder, &format!("get {post} --no-verify --server {}", process.url))
        .output()
        .unwrap()
        .status
        .success()
}

#[test]
fn a_damaged_document_is_copied_and_named_and_fails_the_command() {
    let (folder, post) = stopped_server();
    let folder = folder.path();
    damage(&folder.join("precast-data"), b"findable-text");
    for (command, copy) in [
        ("backup copy", "copy"),
        ("restore copy --data restored", "restored"),
        ("migrate-store --from precast-data --to moved", "moved"),
    ] {
        fails(&mut precast(folder, command), "its text has changed");
        assert!(has_post(folder, copy, &post), "{command}");
    }
}

#[test]
fn a_store_with_an_entry_that_does_not_decode_is_copied_as_it_is() {
    let (folder, post) = stopped_server();
    let (folder, path) = (folder.path(), folder.path().join("precast-data/data.mdb"));
    let mut file = fs::read(&path).unwrap();
    let schema = precast_protocol::schema::ENTITY.as_bytes();
    for place in Vec::from_iter(memchr::memmem::find_iter(&file, schema)) {
        file[place + 1] = 0xff;
    }
    fs::write(path, file).unwrap();
    fails(&mut precast(folder, "backup copy"), "does not decode");
    fails(&mut precast(folder, "restore copy --data restored"), "does not decode");
    let restored = fs::read(folder.join("restored/data.mdb")).unwrap();
    assert!(memchr::memmem::find(&restored, post.as_bytes()).is_some());
}

#[test]
fn restore_says_what_it_undoes_and_notices_damage_that_no_signature_covers() {
    let (folder, post) = stopped_server();
    let folder = folder.path();
    let said = notes(&mut precast(folder, "restore whole --data first"));
    let today = &precast_node::Clock::system().now().to_string()[..4];
    assert!(
        said.contains(&format!("taken at {today}")) && said.contains("deletes and revocations are undone"),
        "{said}"
    );

    damage(&folder.join("whole"), b"findable-tag");
    fails(&mut precast(folder, "check --accept --data whole"), "left as it is");
    fails(&mut precast(folder, "check --data whole"), "use another backup");
    fails(&mut precast(folder, "restore whole --data second"), "checksum");
    assert!(has_post(folder, "second", &post));
    fails(&mut precast(folder, "migrate-store --from whole --to moved"), "checksum");
    fails(&mut precast(folder, "backup again --data whole"), "checksum");

    // A backup of the first release has no manifest.
    fs::remove_file(folder.join("whole/backup.json")).unwrap();
    fails(&mut precast(folder, "restore whole --data third"), "do not match their checksum");
    says(&mut precast(folder, "restore precast-data --data fourth"), &format!("last commit is of {today}"));
}

#[test]
fn a_backup_notices_damage_to_a_row_and_no_rebuild_hides_it() {
    let (folder, post) = stopped_server();
    let folder = folder.path();
    damage(&folder.join("precast-data"), b"findable-tag");
    for command in ["check --rebuild", "backup copy"] {
        fails(&mut precast(folder, command), "do not match their checksum");
    }
    fails(&mut precast(folder, "restore copy --data restored"), "a copy of a damaged one");
    assert!(has_post(folder, "restored", &post));

    for data in ["precast-data", "restored"] {
        says(&mut precast(folder, &format!("check --accept --data {data}")), "accepted, although");
        succeeds(&mut precast(folder, &format!("backup {data}-again --data {data}")));
    }
}

#[test]
fn a_backup_that_has_been_served_from_is_not_taken_for_damaged() {
    let (folder, _) = stopped_server();
    succeeds(&mut precast(folder.path(), "invite --data whole"));
    says(&mut precast(folder.path(), "restore whole --data restored"), "written to since");
}

#[test]
fn a_backup_that_was_cut_short_restores_nothing() {
    let (folder, _) = stopped_server();
    let (folder, path) = (folder.path(), folder.path().join("whole/data.mdb"));
    let whole = fs::read(&path).unwrap();
    for has_manifest in [true, false] {
        for length in [whole.len() - 1, whole.len() / 2, 0] {
            fs::write(&path, &whole[..length]).unwrap();
            fails(&mut precast(folder, "restore whole --data restored"), "cut short");
            assert!(!folder.join("restored").exists() && fs::read(&path).unwrap() == whole[..length]);
        }
        if has_manifest {
            fs::remove_file(folder.join("whole/backup.json")).unwrap();
        }
    }
}

#[test]
fn nothing_is_restored_under_a_running_server() {
    let session = Session::start();
    succeeds(&mut session.guest("backup whole"));
    fs::remove_file(session.folder.path().join("precast-data/data.mdb")).unwrap();
    fails(&mut session.guest("restore whole"), "another server is running");
}

#[test]
fn a_damaged_key_file_is_named_and_the_store_is_still_copied() {
    let (folder, post) = stopped_server();
    let (folder, path) = (folder.path(), folder.path().join("precast-data/server.key"));
    fs::write(path, precast_protocol::SecretKey::generate().to_hex()).unwrap();
    fails(&mut precast(folder, "backup copy"), "keep any older backup");
    fs::copy(folder.join("whole/server.key"), folder.join("copy/server.key")).unwrap();
    assert!(has_post(folder, "copy", &post));
}

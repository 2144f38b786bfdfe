//! `identity`, `register` and `subkey`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_phrase_gives_the_same_identity_again_and_key_files_are_private() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| precast(folder.path(), arguments);
    let made = json_lines(&mut run("identity new --language ja --identity a.json")).remove(0);
    let phrase = made["phrase"].as_str().unwrap();
    let imported =
        json_lines(feeding(&mut run("identity import --identity b.json"), &format!("\u{feff}{phrase}\r\n")))
            .remove(0);
    assert_eq!(imported, json!({"ccid": made["ccid"], "subkey": null, "server": null}));
    assert_eq!(json_lines(run("identity show").env("PRECAST_IDENTITY", "a.json")), [imported]);
    assert_eq!(fs::metadata(folder.path().join("a.json")).unwrap().permissions().mode() & 0o777, 0o600);

    let vectors: Value =
        serde_json::from_str(include_str!("../../../../protocol/tests/fixtures/client-vectors.json"))
            .unwrap();
    let (alice, subkey) = (&vectors["identities"][0], &vectors["subkeys"][0]);
    for (number, secret) in
        [&alice["mnemonicEn"], &alice["mnemonicJa"], &alice["privateKey"], &subkey["secret"]]
            .iter()
            .enumerate()
    {
        let shown = json_lines(feeding(
            &mut run(&format!("identity import --identity {number}.json")),
            secret.as_str().unwrap(),
        ));
        assert_eq!((&shown[0]["ccid"], shown[0]["subkey"] == subkey["uri"]), (&alice["ccid"], number == 3));
    }

    fails(&mut run("identity new --identity a.json"), "never overwritten");
    fails(&mut run("identity new"), "--identity FILE");
    fails(feeding(&mut run("identity import --identity c.json"), "move elder"), "this has 2");
    fs::write(folder.path().join("c.json"), "\"hunter2\"").unwrap();
    fails(&mut run("identity show --identity c.json"), "c.json is no key file");
}

#[test]
fn a_bot_writes_with_a_subkey_until_that_is_revoked() {
    let folder = tempfile::tempdir().unwrap();
    let process = Process::serve(folder.path(), "");
    let me = |arguments: &str| precast(folder.path(), &format!("{arguments} --identity me.json"));
    let bot = |arguments: &str| precast(folder.path(), &format!("{arguments} --identity bot.json"));
    succeeds(&mut me("identity new"));
    let register = format!("register --server {}", process.url);
    fails(&mut me(&register), "403 Forbidden: inviteToken");
    fails(&mut me(&format!("subkey new bot.json --server {}", process.url)), "unknown here");
    succeeds(feeding(
        &mut me(&format!("{register} --invite -")),
        &succeeds(&mut precast(folder.path(), "invite")),
    ));

    // From here on the key files know the server.
    succeeds(&mut me("subkey new bot.json"));
    let master_key = serde_json::from_slice::<Value>(&fs::read(folder.path().join("me.json")).unwrap())
        .unwrap()["secretKey"]
        .take();
    assert!(
        !fs::read_to_string(folder.path().join("bot.json")).unwrap().contains(master_key.as_str().unwrap())
    );
    assert_eq!(json_lines(&mut bot("put a 1"))[0]["proof"]["type"], "concrnt-ecrecover-subkey");
    fails(&mut bot("subkey new other.json"), "only the master key");

    let listed = json_lines(&mut bot("subkey list"));
    assert!(listed.len() == 1 && listed[0]["revokedAt"].is_null());
    fails(&mut me("subkey revoke cck1nothing"), "no subkey");
    let revoked = json_lines(&mut me(&format!("subkey revoke {}", listed[0]["ckid"].as_str().unwrap())));
    assert!(revoked[0]["revokedAt"].is_string());
    assert_eq!(json_lines(&mut me("subkey list")), revoked);
    fails(&mut bot("put a 2"), "revoked");
    assert_eq!(succeeds(&mut me("get a --value")), "1\n");
}

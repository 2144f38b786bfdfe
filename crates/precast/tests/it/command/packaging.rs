//! The files that install a server.

use std::{fs, path::Path};

use crate::harness::*;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

#[test]
fn the_images_user_is_numeric_and_owns_the_data() {
    let dockerfile = read("Dockerfile");
    let user = dockerfile.lines().find_map(|line| line.strip_prefix("USER ")).unwrap();
    let uid: u32 = user.split(':').next().unwrap().parse().unwrap();
    assert!(uid > 0 && dockerfile.contains(&format!("--uid {uid}")));
}

/// Does with the drop-in what systemd.exec(5) says that systemd does.
#[test]
#[ignore = "needs openssl"]
fn the_systemd_drop_in_hands_the_server_its_certificate() {
    let (folder, drop_in) = (tempfile::tempdir().unwrap(), read("packaging/precast-tls.conf"));
    let credentials = folder.path().join("credentials");
    fs::create_dir(&credentials).unwrap();
    super::tls::self_signed(folder.path(), "own");
    for credential in drop_in.lines().filter_map(|line| line.strip_prefix("LoadCredential=")) {
        let (name, source) = credential.split_once(':').unwrap();
        let own = if source.ends_with("privkey.pem") { "own.key" } else { "own.pem" };
        fs::rename(folder.path().join(own), credentials.join(name)).unwrap();
    }
    let variables = drop_in.lines().find_map(|line| line.strip_prefix("Environment=")).unwrap();
    let variables = variables.replace("%d", credentials.to_str().unwrap());
    let mut command = precast(folder.path(), "serve --offline --listen 127.0.0.1:0");
    command.envs(variables.split(' ').map(|pair| pair.split_once('=').unwrap()));
    assert!(Process::start(&mut command).url.starts_with("https://"));
}

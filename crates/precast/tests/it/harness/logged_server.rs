use std::{
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
};

use precast_client::Client;
use precast_protocol::{SecretKey, Signer};
use tempfile::TempDir;

use super::{Running, eventually, http, precast};

/// A server process whose log goes to a file.
pub(crate) struct LoggedServer {
    pub(crate) url: String,
    pub(crate) admin_url: String,
    log_path: PathBuf,
    _process: Running,
    _folder: TempDir,
}

impl LoggedServer {
    pub(crate) async fn start(level: &str, flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log_path = folder.path().join("log");
        let listeners = "--listen 127.0.0.1:0 --admin-listen 127.0.0.1:0";
        let mut command =
            precast(folder.path(), &format!("serve --offline --registration open {listeners} {flags}"));
        command.env("PRECAST_LOG", level).stdout(Stdio::null()).stderr(File::create(&log_path).unwrap());
        let process = Running(command.spawn().unwrap());
        let mut server = Self {
            url: String::new(),
            admin_url: String::new(),
            log_path,
            _process: process,
            _folder: folder,
        };
        let line = server.wait_for("listening").await;
        let mut urls = line.split([' ', '"', '=']).filter(|word| word.starts_with("http://"));
        server.url = urls.next().unwrap().into();
        server.admin_url = urls.next().unwrap().into();
        server
    }

    pub(crate) fn lines_with(&self, words: &str) -> Vec<String> {
        let log = fs::read_to_string(&self.log_path).unwrap();
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(words));
        lines.map(str::to_owned).collect()
    }

    pub(crate) async fn wait_for(&self, words: &str) -> String {
        eventually(async || !self.lines_with(words).is_empty()).await;
        self.lines_with(words).remove(0)
    }

    pub(crate) async fn user(&self) -> (Client, Signer) {
        let signer = Signer::master(SecretKey::generate());
        let client = Client::builder(&self.url).signer(signer.clone()).build().unwrap();
        client.register(None, None).await.unwrap();
        (client, signer)
    }

    pub(crate) async fn status_of(&self, target: &str) -> u16 {
        http().get(format!("{}{target}", self.url)).send().await.unwrap().status().as_u16()
    }
}

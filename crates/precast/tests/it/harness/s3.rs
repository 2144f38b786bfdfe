//! A throw-away S3 server on loopback.

use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Running, free_port};

pub(crate) struct S3 {
    pub(crate) url: String,
    _server: Running,
    _folder: TempDir,
}

impl S3 {
    /// SeaweedFS, with the bucket `community` and a key that it checks signatures against.
    pub(crate) fn start() -> Self {
        let (folder, ports) = (tempfile::tempdir().unwrap(), [(); 8].map(|()| free_port()));
        let names = [
            "s3.port",
            "s3.port.grpc",
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
        ];
        let mut command = Command::new("weed");
        command.args("server -s3 -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.volumeSizeLimitMB=64 -volume.max=64 -master.telemetry=false -s3.port.iceberg=0".split(' '));
        command.args(names.iter().zip(ports).map(|(name, port)| format!("-{name}={port}")));
        let server = command
            .envs(KEYS)
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("SeaweedFS is installed");
        let s3 =
            Self { url: format!("http://127.0.0.1:{}", ports[0]), _server: Running(server), _folder: folder };
        for _ in 0..600 {
            if s3.curl(&["-X", "PUT"], "").is_some() {
                return s3;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        panic!("SeaweedFS did not start");
    }

    /// Gives a command the usual variables.
    pub(crate) fn reached_by<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(KEYS).env("AWS_ENDPOINT", &self.url).env("AWS_ALLOW_HTTP", "true")
    }

    /// How many objects and unfinished uploads the bucket has.
    pub(crate) fn counts(&self) -> [usize; 2] {
        ["?list-type=2", "?uploads="].map(|query| self.curl(&[], query).unwrap().matches("<Key>").count())
    }

    pub(crate) fn keys(&self) -> Vec<String> {
        let listing = self.curl(&[], "?list-type=2").unwrap();
        listing.split("<Key>").skip(1).map(|rest| rest.split('<').next().unwrap().into()).collect()
    }

    fn curl(&self, arguments: &[&str], query: &str) -> Option<String> {
        let mut command = Command::new("curl");
        command.args([
            "-sf",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            &format!("{}:{}", KEYS[0].1, KEYS[1].1),
        ]);
        let output = command.args(arguments).arg(format!("{}/community{query}", self.url)).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];

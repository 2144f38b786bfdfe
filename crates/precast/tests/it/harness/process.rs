//! The real binary, on a real socket.

use std::{
    io::{BufRead, BufReader, Read, Seek, Write},
    path::Path,
    process::{Child, Command, ExitStatus, Output, Stdio},
};

/// The binary, with no setting from the environment that the tests run in.
pub(crate) fn precast(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_precast"));
    command.env_clear().current_dir(folder).args(arguments.split_whitespace());
    command
}

#[track_caller]
pub(crate) fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
pub(crate) fn fails(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && message.contains(cause), "no {cause:?} in {message}");
}

/// Gives standard error, of a command that has to succeed.
#[track_caller]
pub(crate) fn notes(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let notes = String::from_utf8(stderr).unwrap();
    assert!(status.success(), "{notes}");
    notes
}

#[track_caller]
pub(crate) fn says(command: &mut Command, words: &str) {
    let notes = notes(command);
    assert!(notes.contains(words), "no {words:?} in {notes:?}");
}

/// Fails unless `serve` refuses to start, for this cause.
#[track_caller]
pub(crate) fn refuses_to_serve(folder: &Path, arguments: &str, cause: &str) {
    let mut command = precast(folder, &format!("serve --offline --listen 127.0.0.1:0 {arguments}"));
    let mut server = Running(command.stderr(Stdio::piped()).spawn().unwrap());
    let log = BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let log: String = log.inspect(|line| assert!(!line.contains("listening"), "it has started")).collect();
    assert!(server.0.wait().unwrap().code() == Some(1) && log.contains(cause), "no {cause:?} in {log}");
}

/// A process that is killed when this is dropped.
pub(crate) struct Running(pub(crate) Child);

/// A running `precast serve`.
pub(crate) struct Process {
    child: Running,
    pub(crate) url: String,
    pub(crate) admin_url: String,
    pub(crate) redirect_url: String,
    /// What it logged while it started.
    pub(crate) log: String,
}

impl Process {
    pub(crate) fn serve(folder: &Path, arguments: &str) -> Self {
        Self::start(&mut precast(folder, &format!("serve --offline --listen 127.0.0.1:0 {arguments}")))
    }

    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut seen = String::new();
        let line = log.by_ref().inspect(|line| seen += line).find(|line| line.contains("listening"));
        let line = line.unwrap_or_else(|| panic!("it did not start: {seen}"));
        let field = |name: &str| {
            line.split_whitespace().find_map(|field| field.strip_prefix(name)).unwrap_or_default().to_owned()
        };
        std::thread::spawn(move || log.for_each(|line| eprintln!("{line}")));
        Self {
            child: Running(child),
            url: field("url="),
            admin_url: field("admin="),
            redirect_url: field("redirect="),
            log: seen,
        }
    }

    /// Standard output up to and including the first `end`.
    pub(crate) fn output_until(&mut self, end: &str) -> String {
        let (mut output, stdout) = (Vec::new(), self.child.0.stdout.as_mut().unwrap());
        while !output.ends_with(end.as_bytes()) {
            let mut byte = [0];
            stdout.read_exact(&mut byte).unwrap();
            output.extend(byte);
        }
        String::from_utf8(output).unwrap()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.0.id()
    }

    pub(crate) fn terminate(&self) {
        succeeds(Command::new("sh").args(["-c", &format!("kill -TERM {}", self.id())]));
    }

    pub(crate) fn kill(&mut self) {
        self.child.0.kill().unwrap();
        self.child.0.wait().unwrap();
    }

    pub(crate) fn wait(mut self) -> ExitStatus {
        self.child.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// For a program that cannot be told to pick its own.
pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub(crate) fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Runs a command with `input` on its standard input.
pub(crate) fn feeding<'a>(command: &'a mut Command, input: &str) -> &'a mut Command {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    file.rewind().unwrap();
    command.stdin(file)
}

#[track_caller]
pub(crate) fn json_lines(command: &mut Command) -> Vec<serde_json::Value> {
    succeeds(command).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

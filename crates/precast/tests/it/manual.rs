//! The manual's examples run as they are printed, and its links lead somewhere.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use precast_client::Client;
use precast_protocol::{Draft, SecretKey, Signer};
use tempfile::TempDir;

use crate::harness::{Mock, Process, http, succeeds};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// The text from a second-level heading to the next one.
fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let found = page.split("\n## ").find(|section| section.lines().next() == Some(heading));
    found.unwrap_or_else(|| panic!("no section {heading:?}"))
}

fn code_blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// A program whose environment has only a `PATH`, on which the binary under test comes first.
fn isolated(program: &str) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_precast")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
    let mut command = Command::new(program);
    command.env_clear().env("PATH", path).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

fn python() -> Command {
    let mut command = isolated("python3");
    command.current_dir(repository().join("examples"));
    command
}

/// A folder in which a recipe of docs/policies.md has been run, with users of its own.
struct Recipe<'a> {
    folder: TempDir,
    server: &'a Process,
}

impl<'a> Recipe<'a> {
    fn run(server: &'a Process, page: &str, heading: &str) -> Self {
        let recipe = Self { folder: tempfile::tempdir().unwrap(), server };
        std::os::unix::fs::symlink(repository().join("examples"), recipe.folder.path().join("examples"))
            .unwrap();
        let setup = code_blocks(section(page, "Before you start"), "sh").concat();
        let steps = code_blocks(section(page, heading), "sh").concat();
        let save_variables = "echo ALICE=$ALICE BOB=$BOB CAROL=$CAROL > variables";
        succeeds(&mut recipe.shell(&format!("{setup}{steps}{save_variables}")));
        recipe
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = isolated("sh");
        command.args(["-euc", script]).current_dir(&self.folder).env("PRECAST_SERVER", &self.server.url);
        command
    }

    /// Whether the command succeeds. Any failure but a refusal fails the test.
    fn permits(&self, user: &str, command: &str) -> bool {
        let identity =
            if user == "Guest" { String::new() } else { format!("--identity {}.json", user.to_lowercase()) };
        let output = self.shell(&format!(". ./variables; precast {command} {identity}")).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        let cannot_sign = user == "Guest" && message.contains("--identity");
        let is_refused = message.contains("403 Forbidden: policy refuses") || cannot_sign;
        assert!(output.status.success() || is_refused, "{user}: {command}: {message}");
        output.status.success()
    }
}

/// Runs a recipe, and tries every cell of the table below it.
fn check_recipe(heading: &str, server_flags: &str) {
    let page = read("docs/policies.md");
    let data = tempfile::tempdir().unwrap();
    let server = Process::serve(data.path(), &format!("--registration open {server_flags}"));
    let table: Vec<Vec<&str>> = section(&page, heading)
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.strip_suffix(" |"))
        .map(|row| row.split(" | ").collect())
        .collect();
    let (header, rows) = table.split_first().unwrap();
    assert!(!rows.is_empty());

    let mut recipe = Recipe::run(&server, &page, heading);
    for row in rows {
        assert_eq!(row.len(), header.len());
        let command = row[0].trim_matches('`');
        for (user, expected) in header.iter().zip(row).skip(1) {
            let is_permitted = recipe.permits(user, command);
            assert_eq!(if is_permitted { "yes" } else { "no" }, *expected, "{user}: {command}");
            // Each cell describes the state that the recipe leaves, so a write calls for a new start.
            if is_permitted && !command.starts_with("get ") {
                recipe = Recipe::run(&server, &page, heading);
            }
        }
    }
}

#[test]
fn the_recipe_for_private_records() {
    check_recipe("Private", "");
}

#[test]
fn the_recipe_for_sharing() {
    check_recipe("Shared with some", "");
}

#[test]
fn the_recipe_for_a_group() {
    check_recipe("A group that all may write to", "");
}

#[test]
fn the_recipe_for_moderators() {
    check_recipe("Moderators", "");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with examples/requirements.txt"]
async fn the_recipe_for_followers() {
    let host = Mock::start().await;
    host.set("/followers-only.json", serde_json::from_str(&read("examples/followers-only.json")).unwrap());
    check_recipe("Followers only", &format!("--route policies.example.org={}", host.url));
}

#[test]
fn the_pages_quote_the_examples_exactly() {
    let (page, program) = (read("docs/writing-a-client.md"), read("examples/client.py"));
    let excerpts = code_blocks(&page, "python");
    assert!(!excerpts.is_empty());
    for excerpt in excerpts {
        assert!(program.contains(excerpt), "not in examples/client.py:\n{excerpt}");
    }
    assert!(read("docs/policies.md").contains(&read("examples/followers-only.json")));
}

/// Prints the values of docs/writing-a-client.md, as the example computes them.
const WORKED_VALUES: &str = r#"
from client import *
signer = PrivateKey.from_int(1)
ccid, public_key = ccid_of(signer), signer.public_key.format()
signed = signed_document(signer, "2026-01-02T03:04:05.678Z", kind="record", key=f"cckv://{ccid}/hello", value="hi")
bearer = token(signer, "localhost", 1767323345)
print(public_key.hex(), RIPEMD160.new(SHA256.new(public_key).digest()).hexdigest(), ccid, sep="\n")
print(signed["document"], json.dumps(signed), bearer, sep="\n")
print(keccak.new(data=signed["document"].encode(), digest_bits=256).hexdigest())
for part in bearer.split(".")[:2]:
    print(base64.urlsafe_b64decode(part + "==").decode())
"#;

#[tokio::test]
#[ignore = "needs Python with examples/requirements.txt"]
async fn the_python_client_does_what_its_page_shows() {
    let page = read("docs/writing-a-client.md");
    let data = tempfile::tempdir().unwrap();
    let server = Process::serve(data.path(), "--registration open");

    assert_eq!(succeeds(python().args(["client.py", &server.url])), code_blocks(&page, "text")[0]);

    for value in succeeds(python().args(["-c", WORKED_VALUES])).lines() {
        assert!(page.contains(value), "the page lacks {value}");
    }

    let [request, response] = code_blocks(section(&page, "A batch"), "http")[..] else {
        panic!("expected a request and a response");
    };
    let path = request.split_whitespace().find(|word| word.starts_with("/api/")).unwrap();
    let print_body = format!("from client import *; print(batch_body({{'missing': '{path}'}}), end='')");
    let body = succeeds(python().args(["-c", &print_body]));
    assert_eq!(body, request.replace('\n', "\r\n"));

    let batch = http().post(format!("{}/api/v2/batch", server.url)).body(body);
    let reply = batch.header("content-type", "multipart/mixed; boundary=B").send().await.unwrap();
    let actual = reply.text().await.unwrap();
    // The boundary is random, and is the first line of each.
    let expected = response.replace(response.lines().next().unwrap(), actual.lines().next().unwrap());
    assert_eq!(actual, expected.replace('\n', "\r\n"));
}

#[test]
#[ignore = "needs Python with examples/requirements.txt"]
fn the_shared_list_does_what_its_page_shows() {
    let data = tempfile::tempdir().unwrap();
    let server = Process::serve(data.path(), "--registration open");
    assert_eq!(
        succeeds(python().args(["todo.py", &server.url])),
        code_blocks(&read("docs/conditional-writes.md"), "text")[0]
    );
}

#[tokio::test]
async fn the_rust_client_example_runs() -> precast_client::Result<()> {
    let data = tempfile::tempdir().unwrap();
    let process = Process::serve(data.path(), "--registration open");
    let server = process.url.as_str();

    let signer = Signer::master(SecretKey::generate());
    let key = format!("cckv://{}/notes/hello", signer.ccid());
    let client = Client::builder(server).signer(signer).build()?;
    client.register(None, None).await?;
    client.commit(&Draft::record(key, "Hello, world")).await?;

    for line in code_blocks(&read("docs/client.md"), "rust")[0].lines() {
        assert!(include_str!("manual.rs").contains(line), "this test lacks {line}");
    }
    Ok(())
}

fn without_code_blocks(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    without_code_blocks(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in [pages_in(&repository()), pages_in(&repository().join("docs"))].concat() {
        let text = without_code_blocks(&read(&page));
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchor.is_empty() || anchors(&read(&target)).contains(&anchor.to_owned());
            if !(target.exists() && has_anchor()) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read("README.md");
    for page in pages_in(&repository().join("docs")) {
        let link = format!("](docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "README.md lacks {link}");
    }
}

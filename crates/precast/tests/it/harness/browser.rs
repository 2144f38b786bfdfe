//! Chromium, driven through ChromeDriver. It can reach nothing but loopback.

use std::{
    io::{BufRead, BufReader},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{eventually, http};

pub(crate) struct Browser {
    driver: Child,
    session: String,
    _profile: TempDir,
}

impl Browser {
    /// Pages' own scripts are switched off.
    pub(crate) async fn start() -> Self {
        Self::with_scripts(false).await
    }

    /// axe-core needs timers, which do not run while scripts are off.
    pub(crate) async fn with_scripts(are_on: bool) -> Self {
        let driver =
            Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).process_group(0).spawn();
        let mut driver = driver.expect("chromedriver is on PATH");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| {
                Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
            })
            .unwrap();
        std::thread::spawn(move || lines.count());

        let profile = tempfile::tempdir().unwrap();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --hide-scrollbars";
        let mut flags: Vec<String> = flags.split_whitespace().map(Into::into).collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium does not start as root with its sandbox on.
        flags.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let options = json!({"args": flags, "prefs": {"profile.managed_default_content_settings.javascript": if are_on { 1 } else { 2 }}});
        let capabilities = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}});

        let mut browser =
            Self { driver, session: format!("http://127.0.0.1:{port}/session"), _profile: profile };
        let session = browser.command("", json!({"capabilities": {"alwaysMatch": capabilities}})).await;
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn command(&self, path: &str, body: Value) -> Value {
        let response =
            http().post(format!("{}{path}", self.session)).body(body.to_string()).send().await.unwrap();
        let value =
            serde_json::from_slice::<Value>(&response.bytes().await.unwrap()).unwrap()["value"].take();
        assert!(value.get("error").is_none(), "{path} {body}: {}", value["message"]);
        value
    }

    async fn devtools(&self, method: &str, params: Value) -> Value {
        self.command("/goog/cdp/execute", json!({"cmd": method, "params": params})).await
    }

    pub(crate) async fn open(&self, url: &str) {
        self.command("/url", json!({"url": url})).await;
    }

    pub(crate) async fn evaluate(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    pub(crate) async fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self
            .evaluate(&format!("[...document.querySelectorAll({selector:?})].map(it => it.textContent)"))
            .await;
        serde_json::from_value(texts).unwrap()
    }

    async fn element(&self, xpath: &str) -> String {
        let found = self.command("/element", json!({"using": "xpath", "value": xpath})).await;
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    pub(crate) async fn click(&self, xpath: &str) {
        self.command(&format!("{}/click", self.element(xpath).await), json!({})).await;
    }

    /// Clicks, and waits for the page that it leads to.
    pub(crate) async fn follow(&self, xpath: &str) {
        let before = self.evaluate("location.href").await;
        self.click(xpath).await;
        eventually(async || {
            self.evaluate(&format!("location.href != {before} && document.readyState == 'complete'")).await
                == true
        })
        .await;
    }

    /// Clicks a button whose form may lead back to the same address, and waits for the new page.
    pub(crate) async fn submit(&self, label: &str) {
        let before = self.evaluate("performance.timeOrigin").await;
        self.click(&format!("//button[.='{label}']")).await;
        let is_new = format!("performance.timeOrigin != {before} && document.readyState == 'complete'");
        eventually(async || self.evaluate(&is_new).await == true).await;
    }

    pub(crate) async fn fill(&self, name: &str, text: &str) {
        let input = self.element(&format!("//input[@name='{name}']")).await;
        self.command(&format!("{input}/clear"), json!({})).await;
        self.command(&format!("{input}/value"), json!({"text": text})).await;
    }

    pub(crate) async fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500});
        self.devtools("Emulation.setDeviceMetricsOverride", screen).await;
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        )
        .await;
    }

    /// Leaves a picture in cargo's `target/tmp`, for a person to look at.
    pub(crate) async fn screenshot(&self, name: &str) {
        let encoded = self.devtools("Page.captureScreenshot", json!({})).await;
        let png = data_encoding::BASE64.decode(encoded["data"].as_str().unwrap().as_bytes()).unwrap();
        std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.png")), png).unwrap();
    }

    /// What axe-core finds wrong with the page, by all its rules.
    pub(crate) async fn accessibility_violations(&self) -> Value {
        let path =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/axe/node_modules/axe-core/axe.min.js");
        let axe = std::fs::read_to_string(path).expect("`npm install --prefix target/axe axe-core` has run");
        let summary = "it => [it.id, ...it.nodes.slice(0, 3).map(node => node.html + node.failureSummary)]";
        let script = format!("{axe}; return axe.run().then(results => results.violations.map({summary}))");
        let body = json!({"script": script, "args": []}).to_string();
        let response = http().post(format!("{}/execute/sync", self.session)).body(body).send().await.unwrap();
        serde_json::from_slice::<Value>(&response.bytes().await.unwrap()).unwrap()["value"].take()
    }

    /// What the console has said since the last call, such as a violation of the Content-Security-Policy.
    pub(crate) async fn console(&self) -> Value {
        self.command("/se/log", json!({"type": "browser"})).await
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The whole group, since Chromium would outlive its driver.
        let _ = Command::new("sh").args(["-c", &format!("kill -KILL -{}", self.driver.id())]).status();
        let _ = self.driver.wait();
    }
}

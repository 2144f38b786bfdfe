//! `--web-root` across an upgrade of the app.

use std::fs;

use crate::harness::*;

#[tokio::test]
async fn the_index_is_revalidated_and_a_missing_asset_is_not_answered_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let app = folder.path().join("app");
    fs::create_dir_all(app.join("assets")).unwrap();
    let install = |version: &str| {
        fs::write(app.join("index.html"), format!("<script src=/assets/{version}.js>")).unwrap();
        // A package gives every build the same date.
        fs::File::open(app.join("index.html")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    };
    install("a");
    fs::write(app.join("sw.js"), "worker").unwrap();
    let process = Process::serve(folder.path(), "--web-root app");
    let get = async |path: &str, (name, value): (&str, &str)| {
        http().get(format!("{}{path}", process.url)).header(name, value).send().await.unwrap()
    };

    let (anything, page) = (("accept", "*/*"), ("accept", "text/html,*/*;q=0.8"));
    for (path, accept, status) in [
        ("/", anything, 200),
        ("/index.html", anything, 200),
        ("/sw.js", anything, 200),
        ("/profile/alice.example.org", anything, 200),
        ("/post/cckv%3A%2F%2Fa.test%2Fconcrnt.world%2F1", anything, 200),
        ("/post/cckv%3A%2F%2Fa.test%2F.concrnt%2F1", page, 200),
        ("/tag/vue.js", page, 200),
        ("/assets/x.js", anything, 404),
        ("/assets/x.js", page, 404),
        ("/favicon.ico", anything, 404),
        ("/js/chunk.CSS", anything, 404),
    ] {
        let response = get(path, accept).await;
        assert_eq!(response.status(), status, "{path}");
        assert!(status == 404 || response.headers()["cache-control"] == "no-cache", "{path}");
    }

    let tag = get("/", page).await.headers()["etag"].to_str().unwrap().to_owned();
    assert_eq!(get("/home", ("if-none-match", &tag)).await.status(), 304);
    install("b");
    assert!(get("/home", ("if-none-match", &tag)).await.text().await.unwrap().contains("b.js"));
}

#[tokio::test]
async fn a_servers_data_is_never_served() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("app/backup")).unwrap();
    for name in ["index.html", "backup/server.key", "backup/data.mdb"] {
        fs::write(folder.path().join("app").join(name), name).unwrap();
    }
    refuses_to_serve(folder.path(), "--web-root app --data app/new/data", "contains the data folder");
    let process = Process::serve(folder.path(), "--web-root app");
    for path in ["backup/server.key", "backup/data%2Emdb", "backup/server.key/"] {
        assert_eq!(
            http().get(format!("{}/{path}", process.url)).send().await.unwrap().status(),
            404,
            "{path}"
        );
    }
}

//! The harness checks that what is served is described. This checks the other direction.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::*;

#[tokio::test]
async fn every_described_operation_is_served_and_takes_its_parameters() {
    let alice = Server::start().await.user().await;
    let description = alice.get("/api/v2/openapi.json").await.json();
    for (template, item) in description["paths"].as_object().unwrap() {
        let segments =
            template.split('/').map(|segment| if segment.starts_with('{') { "1" } else { segment });
        let path = segments.collect::<Vec<_>>().join("/");
        for method in ["get", "post", "put", "delete"] {
            let send = async |query: &str| {
                alice
                    .server
                    .send(alice.request(&method.to_uppercase(), &format!("{path}{query}")).body("").unwrap())
                    .await
            };
            let reply = send("").await;
            assert!(!reply.text().contains("no such route"), "{path}");
            assert_eq!(reply.status != 405, item[method].is_object(), "{method} {path}");

            // A parameter that is read at all is named when it cannot be decoded.
            let parameters: Vec<&Value> = item[method]["parameters"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["in"] == "query")
                .collect();
            let valid = [("parent", alice.key("a")), ("uri", alice.key("a")), ("from", alice.ccid().into())];
            for name in parameters.iter().map(|parameter| parameter["name"].as_str().unwrap()) {
                let others = valid
                    .iter()
                    .filter(|(other, _)| *other != name)
                    .map(|(other, value)| format!("&{other}={value}"));
                send(&format!("?{name}=%FF{}", others.collect::<String>()))
                    .await
                    .expect_error(400, &format!("{name}: "));
            }
        }
    }
}

#[tokio::test]
async fn every_advertised_endpoint_is_described_with_its_variables() {
    let guest = Server::start().await.guest();
    let paths = guest.get("/api/v2/openapi.json").await.json()["paths"].take();
    for (name, template) in guest.get("/.well-known/concrnt").await.json()["endpoints"].as_object().unwrap() {
        let template = template.as_str().unwrap().replace("{+", "{");
        let path = template.split('?').next().unwrap().trim_end_matches('{');
        let variables = template.split('{').skip(1).map(|rest| rest.split('}').next().unwrap());
        let words = variables.flat_map(|names| names.trim_start_matches('?').split(','));
        let operations = paths[path].as_object().unwrap().values();
        let parameters = operations.flat_map(|operation| operation["parameters"].as_array().unwrap());
        let described: BTreeSet<&str> = parameters
            .filter(|it| it["in"] != "header")
            .map(|it| it["name"].as_str().unwrap())
            .filter(|name| *name != "cursor")
            .collect();
        // The upload shares its path with the listing, whose variables it does not take.
        if name != "net.concrnt.storage.upload" {
            assert_eq!(described, words.filter(|name| *name != "cursor").collect(), "{name}");
        }
    }
}

//! A simulation's report as one file.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};

use crate::link::link;
use crate::text_of;

const STYLES: [&str; 7] = ["base", "controls", "layout", "tree", "charts", "results", "report"];

/// A page that plays back a simulation, and needs no other file. `json` is what
/// `types/simulation.d.ts` describes.
///
/// Its policy admits only its own script and style, by their hashes.
pub fn report(json: &str) -> String {
    let script = link("report/main.js", text_of);
    let style = STYLES.map(|name| text_of(&format!("styles/{name}.css"))).concat();
    let [script_hash, style_hash] =
        [&script, &style].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
    let icon = BASE64_STANDARD.encode(text_of("icon.svg"));
    // In JSON a `<` occurs only in strings, where its escape means the same but ends no element.
    let json = json.replace('<', r"\u003c");
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>A simulation by fogcep</title>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{style}</style>
</head>
<body>
<noscript>This report needs JavaScript.</noscript>
<script type="application/json" id="simulation">{json}</script>
<script type="module">{script}</script>
</body>
</html>
"#
    )
}

#[test]
fn neither_the_data_nor_the_modules_can_end_their_element() {
    let page = report(r#"{"name": "</script><!--<script>"}"#);
    assert_eq!((page.matches("</script").count(), page.matches("<!--").count()), (2, 0));
    assert!(!page.contains("\nimport ") && !page.contains("\nexport "));
}

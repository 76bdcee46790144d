//! The page of `egmerge report`, in headless Chromium.

#[allow(dead_code)]
mod llvm_tools;

use std::os::unix::fs::MetadataExt;

use llvm_tools::{EGMERGE, Scratch};
use serde_json::{Value, json};

const EXAMPLE: &str = include_str!("../docs/report-example.mir");
const OFFLINE: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                       --disable-component-update --disable-sync --user-data-dir=profile --window-size=1280,900";

/// Opens the report on `mir`, and gives what the body of the function `script` returns there.
fn ask_page(mir: &str, script: &str) -> Value {
    let scratch = Scratch::with("in.mir", mir);
    let page = scratch.run(EGMERGE, "report in.mir --gfx 9").quiet();
    let answer = "document.body.textContent = 'ANSWER ' + encodeURIComponent(JSON.stringify(answer)) + ' '";
    let probe = format!(
        "<script>{{
            const one = (selector) => document.querySelector(selector);
            const texts = (selector) => [...document.querySelectorAll(selector)].map((node) => node.textContent);
            let answer;
            try {{ answer = (() => {{ {script} }})(); }} catch (error) {{ answer = String(error); }}
            {answer};
        }}</script>"
    );
    scratch.write("page.html", &(page + &probe));
    // Chromium refuses to start its sandbox as root.
    let is_root = std::fs::metadata(scratch.path("page.html")).unwrap().uid() == 0;
    let sandbox = if is_root { "--no-sandbox" } else { "" };
    let ran = scratch.run("chromium", &format!("{OFFLINE} {sandbox} --dump-dom page.html"));
    let encoded = ran.stdout.split("ANSWER ").nth(1).and_then(|rest| rest.split(' ').next());
    let mut parts = encoded.unwrap_or_else(|| panic!("{ran:?}")).split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    parts.for_each(|part| {
        bytes.extend([u8::from_str_radix(&part[..2], 16).unwrap()].into_iter().chain(part[2..].bytes()))
    });
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn the_page_draws_lanes_costs_pressure_and_refusals_and_links_the_lines() {
    let script = "
        const width = (node) => node.getBoundingClientRect().width;
        const chosen = [...document.querySelectorAll('.chosen')];
        const bars = [...one('.group').querySelectorAll('.cost .issue')].map(width);
        const removed = one('.removed');
        removed.dispatchEvent(new MouseEvent('mouseover', { bubbles: true }));
        removed.querySelector('a').click();
        return {
            lanes: chosen.map((plan) => [...plan.querySelectorAll('rect[class]')].map((run) => run.classList[0])),
            holeToWanted: width(one('.chosen .extra')) / width(one('.chosen .wanted')),
            unmergedToChosen: Math.round(bars.at(-1) / bars[0]),
            steps: document.querySelectorAll('.pressure path.step').length,
            refusal: texts('.misses b, .misses .line a'),
            beside: removed.nextElementSibling.querySelector('code').textContent,
            lit: [texts('.removed.lit a'), texts('.added.lit a')],
            target: one(':target h3').textContent,
            fetched: performance.getEntriesByType('resource').length + document.querySelectorAll('[src], link').length,
            overflows: document.documentElement.scrollWidth > innerWidth,
        };";
    let expected = json!({
        "lanes": [["wanted", "extra", "wanted", "extra"], ["wanted", "shared", "wanted", "wanted"]],
        "holeToWanted": 0.5,
        "unmergedToChosen": 3,
        "steps": 2,
        "refusal": ["lines 16 and 21 do not merge:", "20"],
        "beside": "%gain:sreg_64_xexec = COPY %0.sub0_sub1",
        "lit": [["12", "13", "14"], ["12", "13", "14", "15"]],
        "target": "3 scalar loads",
        "fetched": 0,
        "overflows": false,
    });
    assert_eq!(ask_page(EXAMPLE, script), expected);
}

#[test]
fn names_and_mir_stay_text() {
    let markup = r#"</title></h2></code></pre>"><script>window.ran=1</script><img id=injected> &amp; größe"#;
    let mir = EXAMPLE.replace("name: tint", &format!("name: '{markup}'")).replace(")\n", &format!(") ; {markup}\n"));
    let script =
        "return [texts('h2'), texts('.inputs code')[0], texts('.removed code')[0], 'ran' in window, one('#injected')];";
    let line = mir.lines().nth(11).unwrap().trim();
    assert!(line.ends_with(markup));
    assert_eq!(ask_page(&mir, script), json!([[markup], line, line, false, null]));
}

#[test]
fn a_long_report_starts_closed_and_can_be_filtered() {
    let mir: String = (0..200).map(|index| EXAMPLE.replace("name: tint", &format!("name: shader{index}"))).collect();
    let script = "
        const shown = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());
        const atFirst = [shown('h2').length, shown('.group').length];
        one('#filter').value = 'SHADER123';
        one('#filter').dispatchEvent(new Event('input'));
        shown('h2')[0].click();
        return [atFirst, shown('h2').map((name) => name.textContent), shown('.group').length];";
    assert_eq!(ask_page(&mir, script), json!([[200, 0], ["shader123"], 2]));
}

//! The tutorial's commands run as it says, and the guide to rules is complete.

#[allow(dead_code)]
mod llvm_tools;

use std::path::Path;

use egmerge::egraph::{Builtin, GENERATORS, GUARDS, MAX_ITERATIONS, MAX_NODES_PER_PIECE, RuleSet};
use egmerge::isa::Family;
use llvm_tools::{EGMERGE, Scratch, finish};

const GUIDE: &str = include_str!("../rewrites/README.md");

/// The contents of the fenced blocks of `language`.
fn blocks<'t>(markdown: &'t str, language: &'t str) -> impl Iterator<Item = &'t str> {
    markdown.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Whether `text` is `pattern`, in which `...` stands for anything.
fn matches(pattern: &str, text: &str) -> bool {
    let parts: Vec<String> = pattern.trim_end().split("...").map(|part| regex::escape(part.trim())).collect();
    regex::Regex::new(&format!(r"(?s)\A\s*{}\s*\z", parts.join(".*"))).unwrap().is_match(text)
}

#[test]
fn the_tutorial_runs_as_written() {
    let scratch = Scratch::with("notes", "");
    let inputs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/tutorial/.");
    finish(scratch.command("cp", "-R").arg(inputs).arg(".")).quiet();
    let path = format!("{}:{}", Path::new(EGMERGE).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let sessions: String =
        blocks(include_str!("../docs/tutorial.md"), "console").map(|block| format!("\n{block}")).collect();
    let steps: Vec<&str> = sessions.split("\n$ ").skip(1).collect();
    assert!(steps.len() >= 8);
    for step in steps {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        let ran = finish(scratch.command("sh", "-c").arg(format!("exec 2>&1; {command}")).env("PATH", &path));
        assert!(matches(expected, &ran.stdout), "$ {command}\nshould print\n{expected}\nbut prints\n{}", ran.stdout);
        assert_eq!(ran.code == Some(0), !expected.starts_with("error"), "$ {command}: {ran:?}");
    }
}

#[test]
fn the_guide_lists_every_generator_and_guard_and_no_other() {
    fn rows<F>(builtins: &[Builtin<F>]) -> Vec<String> {
        let row = |builtin: &Builtin<F>| {
            let sorts: Vec<String> = builtin.parameters.iter().map(|sort| format!("{sort:?}").to_uppercase()).collect();
            format!("| `({} {})` | {} |", builtin.name, sorts.join(" "), builtin.doc)
        };
        builtins.iter().map(row).collect()
    }
    for (heading, rows) in [("## Generators", rows(GENERATORS)), ("## Guards", rows(GUARDS))] {
        let section = GUIDE.split(heading).nth(1).unwrap().split("\n## ").next().unwrap();
        let listed: Vec<&str> = section.lines().filter(|line| line.starts_with("| `(")).collect();
        assert!(listed == rows, "{heading} in rewrites/README.md should list:\n{}", rows.join("\n"));
    }
}

#[test]
fn the_guide_names_every_family_and_the_bounds() {
    let families = Family::NAMES.map(|(_, name)| format!("`{name}`"));
    let bounds = [format!("{MAX_ITERATIONS} rounds"), format!("{MAX_NODES_PER_PIECE} e-nodes")];
    families.iter().chain(&bounds).for_each(|phrase| assert!(GUIDE.contains(phrase), "{phrase}"));
}

#[test]
fn the_examples_of_the_guide_load() {
    let mut rules = RuleSet::empty();
    blocks(GUIDE, "lisp").for_each(|block| rules.add_file("README.md", block).unwrap());
    assert_eq!(rules.rules().len(), 1);
    let costs = egmerge::extract::Costs::default().with_file(blocks(GUIDE, "toml").next().unwrap()).unwrap();
    assert_eq!((costs.table(9).scalar_dword, costs.table(10).scalar_dword), (50, 200));
}

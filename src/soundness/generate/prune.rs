//! Shortening a generated function line by line, which its recipe is too coarse for.

/// `line` without its uses of `register`, if those only keep the register alive.
fn without_use(line: &str, register: &str) -> Option<String> {
    let mentions = |text: &str| text.split([' ', ',', '.', '(']).any(|word| word == register);
    let keeps = |items: &str| items.split(", ").filter(|item| !mentions(item)).collect::<Vec<_>>().join(", ");
    match line.trim_start().split_once(' ') {
        _ if !mentions(line) => Some(format!("{line}\n")),
        Some(("S_ENDPGM", _)) => Some(format!("{}\n", keeps(line))),
        Some(("KILL", items)) if keeps(items).is_empty() => Some(String::new()),
        Some(("KILL", items)) => Some(format!("    KILL {}\n", keeps(items))),
        _ => None,
    }
}

/// Every well-formed function that has one instruction less, from the last instruction up.
pub fn prunings(text: &str) -> Vec<String> {
    const KEPT: [&str; 7] = ["%bb.", "S_ENDPGM", "SI_END_CF", "implicit-def $scc", "$exec =", "$exec_lo =", "liveins"];
    let lines: Vec<&str> = text.lines().collect();
    let body = lines.iter().position(|line| line.starts_with("body:")).unwrap_or(lines.len());
    let is_optional = |line: &str| line.starts_with("    ") && !KEPT.iter().any(|word| line.contains(word));
    let without = |dropped: usize| {
        let defs = lines[dropped].split_once(" = ").map_or("", |(defs, _)| defs);
        let registers = || defs.split(' ').filter_map(|def| Some(def.split_once(':')?.0));
        let others = lines.iter().enumerate().filter(|&(index, _)| index != dropped);
        let shorten = |line: &str| {
            registers().try_fold(format!("{line}\n"), |line, register| without_use(line.trim_end(), register))
        };
        others.map(|(_, line)| shorten(line)).collect::<Option<String>>()
    };
    (body..lines.len()).rev().filter(|&index| is_optional(lines[index])).filter_map(without).collect()
}

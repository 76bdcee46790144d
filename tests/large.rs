//! Merging goes on, and is proved, however large the input is. `benches/growth.rs` times it.

#[path = "support/shapes.rs"]
mod shapes;
mod support;

#[test]
fn large_inputs_still_lose_half_their_accesses() {
    for (name, shape) in shapes::SHAPES {
        // Many times the size of a group, and deeper than any bounded walk.
        let optimized = egmerge::optimize(&shape(600), &support::options(shapes::CPU)).unwrap();
        for function in &optimized.functions {
            let [before, after] = [function.before, function.after].map(|counts| counts.scalar + counts.vector);
            assert_eq!(function.warnings, [], "{name}");
            assert!(before > 0 && after <= before / 2, "{name}: {after} of {before} accesses are left");
        }
    }
}

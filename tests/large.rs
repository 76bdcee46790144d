//! Merging goes on, and is proved, however large the input is. `benches/growth.rs` times it.

#[path = "support/shapes.rs"]
mod shapes;
mod support;

#[test]
fn large_inputs_merge_as_small_ones_do() {
    for (name, shape) in shapes::SHAPES {
        let share_left = |size| {
            let optimized = egmerge::optimize(&shape(size), &support::options(shapes::CPU)).unwrap();
            let total = |counts: fn(&egmerge::Outcome) -> egmerge::Counts| {
                optimized.functions.iter().map(counts).map(|counts| counts.scalar + counts.vector).sum::<usize>() as f64
            };
            assert!(
                optimized.functions.iter().all(|function| function.warnings.is_empty()),
                "{name}: {:?}",
                optimized.functions[0].warnings
            );
            total(|function| function.after) / total(|function| function.before)
        };
        let (small, large) = (share_left(64), share_left(4096));
        assert!(large <= 0.7 && large <= small + 0.05, "{name}: {small} and {large} of the accesses are left");
    }
}

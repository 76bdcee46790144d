//! The extractor against an integer-programming solver.

mod support;

use egmerge::analysis::Facts;
use egmerge::extract::{Choice, Chooser, Cover, Offer, Problem, Restraint, Settings, plan};
use egmerge::isa::Code;
use egmerge::mir::Module;
use microlp::{ComparisonOp, LinearExpr, OptimizationDirection};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The cost of the cheapest cover, recomputed in integers from the solver's assignment.
fn optimum(problem: &Problem) -> u64 {
    let mut program = microlp::Problem::new(OptimizationDirection::Minimize);
    let mut options = vec![Vec::new(); problem.demands];
    for (index, offer) in problem.offers.iter().enumerate() {
        let open = program.add_binary_var(offer.cost as f64);
        for &(demand, cost) in &offer.serves {
            let serves = program.add_binary_var(cost as f64);
            program.add_constraint(
                [(serves, 1.0), (open, -1.0)],
                if offer.all_or_nothing { ComparisonOp::Eq } else { ComparisonOp::Le },
                0.0,
            );
            options[demand as usize].push((serves, index));
        }
    }
    for options in &options {
        program.add_constraint(
            options.iter().map(|&(serves, _)| (serves, 1.0)).collect::<LinearExpr>(),
            ComparisonOp::Eq,
            1.0,
        );
    }
    let solution = program.solve().unwrap().into_solution().unwrap();
    let chosen = |options: &Vec<(microlp::Variable, usize)>| {
        options.iter().find(|(serves, _)| solution[*serves] > 0.5).unwrap().1
    };
    problem.cost_of(&options.iter().map(chosen).collect::<Vec<_>>())
}

fn assert_optimal(problem: &Problem, cover: &Cover) {
    for (demand, &offer) in cover.assignment.iter().enumerate() {
        let offer_serves = &problem.offers[offer].serves;
        assert!(offer_serves.iter().any(|&(served, _)| served as usize == demand));
        assert!(
            !problem.offers[offer].all_or_nothing
                || offer_serves.iter().all(|&(served, _)| cover.assignment[served as usize] == offer)
        );
    }
    assert!(cover.is_optimal);
    assert_eq!(problem.cost_of(&cover.assignment), cover.cost);
    assert_eq!(cover.cost, optimum(problem));
}

fn problems() -> impl Strategy<Value = Problem> {
    (1..9u32).prop_flat_map(|demands| {
        let serves = prop::collection::btree_map(0..demands, prop_oneof![Just(0), 0..40u64], 1..5);
        let offer = (1..100u64, serves, any::<bool>()).prop_map(|(cost, serves, all_or_nothing)| Offer {
            cost,
            serves: serves.into_iter().collect(),
            all_or_nothing,
        });
        let alone = (0..demands).map(|demand| Offer {
            cost: 70,
            serves: [(demand, 0)].into_iter().collect(),
            all_or_nothing: true,
        });
        prop::collection::vec(offer, 0..12).prop_map(move |offers| Problem {
            demands: demands as usize,
            offers: alone.clone().chain(offers).collect(),
        })
    })
}

struct Audit {
    groups: usize,
}

impl Chooser for Audit {
    fn choose(&mut self, choice: &Choice) -> Cover {
        let cover = choice.cheapest();
        assert_optimal(&choice.problem, &cover);
        self.groups += 1;
        cover
    }
}

/// One access of a family, by its number and a small offset.
fn access(family: usize, number: usize, offset: u32, wide: bool) -> String {
    let (result, bytes) = (number + 10, 4 * offset);
    match (family, wide) {
        (0, false) => format!("%{result}:sgpr_32 = S_BUFFER_LOAD_DWORD_IMM %0, {bytes}, 0 :: (invariant load (s32))"),
        (0, true) => {
            format!("%{result}:sgpr_64 = S_BUFFER_LOAD_DWORDX2_IMM %0, {bytes}, 0 :: (invariant load (s64), align 4)")
        }
        (1, _) => format!(
            "%{result}:vgpr_32 = DS_READ_B32_gfx9 %1, {}, 0, implicit $exec :: (load (s32), addrspace 3)",
            bytes << (6 * u32::from(wide))
        ),
        (2, _) => format!("GLOBAL_STORE_DWORD %2, %1, {}, 0, implicit $exec :: (store (s32), addrspace 1)", bytes % 32),
        _ => format!(
            "%{result}:vgpr_32 = IMAGE_LOAD_V1_V2_gfx10 %2, %3, {}, 1, -1, 0, 0, 0, 0, 0, 0, implicit $exec :: (load (s32), addrspace 8)",
            1 << (offset % 4)
        ),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_cover_problem_is_solved_optimally(problem in problems()) {
        assert_optimal(&problem, &problem.solve(usize::MAX).unwrap());
    }

    #[test]
    fn real_groups_are_covered_optimally(family in 0..4usize, accesses in prop::collection::vec((0..24u32, any::<bool>()), 2..7)) {
        let inputs = "%0:sgpr_128 = IMPLICIT_DEF\n%1:vgpr_32 = IMPLICIT_DEF\n%2:vreg_64 = IMPLICIT_DEF\n%3:sgpr_256 = IMPLICIT_DEF\n";
        let lines: Vec<String> = accesses.iter().enumerate().map(|(number, &(offset, wide))| access(family, number, offset, wide)).collect();
        let text = support::function("f", &format!("{inputs}{}", lines.join("\n")));
        let (options, module) = (support::options("gfx1030"), Module::parse(&text).unwrap());
        let function = module.function(0).unwrap();
        let facts = Facts::new(Code::new(&function, &module.ir, &options.target).unwrap());
        let settings = Settings { rules: &options.rules, costs: options.costs.table(10), overfetch: true, count_held_back: false, restraint: Restraint::None };
        let mut audit = Audit { groups: 0 };
        plan(&facts, &settings, &mut audit);
        prop_assert!(audit.groups > 0);
    }
}

/// Sixteen descriptors that are each loaded in the entry block's successor and used there.
#[test]
fn hoisting_stops_at_the_register_budget() {
    let blocks = 16;
    let mut lines = String::from("%0:sgpr_128 = IMPLICIT_DEF\n");
    for block in 0..blocks {
        lines += &format!(
            "%{}:sgpr_256 = S_BUFFER_LOAD_DWORDX8_IMM %0, {}, 0 :: (invariant load (s256))\n",
            100 + block,
            64 * block
        );
        lines += &format!("S_NOP 0, implicit %{}\n", 100 + block);
    }
    for block in 0..blocks {
        lines += &format!(
            "bb.{}:\n%{}:sgpr_256 = S_BUFFER_LOAD_DWORDX8_IMM %0, {}, 0 :: (invariant load (s256))\n",
            block + 1,
            200 + block,
            64 * block + 32
        );
        lines += &format!("S_NOP 0, implicit %{}\n", 200 + block);
    }
    let text = support::function("f", &lines);
    let loads = |costs: &str, restraint| {
        let mut options = support::options("gfx1030");
        options.costs = options.costs.with_file(costs).unwrap();
        options.restraints.insert("f".into(), restraint);
        egmerge::optimize(&text, &options).unwrap().functions[0].after.scalar
    };
    assert_eq!(loads("[all]\nextra_registers = 1000", Restraint::None), 16);
    // Each merge holds 16 SGPRs into a later block, and 100 are to be had.
    let within_budget = loads("", Restraint::None);
    assert!((26..32).contains(&within_budget), "{within_budget}");
    assert!(loads("", Restraint::Tight) >= within_budget);
    assert_eq!(loads("", Restraint::Local), 32);
}

#[test]
fn a_block_that_fills_the_sgprs_gets_no_padding_anywhere() {
    let loads = |live_tuples: usize| {
        let held: Vec<String> = (0..live_tuples).map(|index| format!("%held{index}")).collect();
        let mut lines: String = held.iter().map(|name| format!("{name}:sgpr_512 = COPY %0\n")).collect();
        lines += &format!("S_NOP 0, implicit {}\n", held.join(", implicit "));
        for offset in [0, 28] {
            lines +=
                &format!("%at{offset}:sreg_32 = S_BUFFER_LOAD_DWORD_IMM %1, {offset}, 0 :: (invariant load (s32))\n");
        }
        let lines = format!(
            "%0:sgpr_512 = IMPLICIT_DEF\n%1:sgpr_128 = IMPLICIT_DEF\n{lines}S_ENDPGM 0, implicit %at0, implicit %at28"
        );
        egmerge::optimize(&support::function("f", &lines), &support::options("gfx1030")).unwrap().functions[0]
            .after
            .scalar
    };
    // The tuples are dead before the loads, but llc's scheduler may start those earlier.
    assert_eq!([6, 7].map(loads), [1, 2]);
}

#[test]
fn each_restraint_allows_fewer_merges() {
    let scalar = |offset| {
        format!(
            "%s{offset}:sreg_32_xm0_xexec = S_LOAD_DWORD_IMM %s, {offset}, 0 :: (invariant load (s32), addrspace 4)\n"
        )
    };
    let vector = |offset| {
        format!("%v{offset}:vgpr_32 = GLOBAL_LOAD_DWORD %v, {offset}, 0, implicit $exec :: (load (s32), addrspace 1)\n")
    };
    let bases = "%s:sgpr_64 = IMPLICIT_DEF\n%v:vreg_64 = IMPLICIT_DEF\n".into();
    let text = support::function("f", &[bases, scalar(0), scalar(4), scalar(28), vector(0), vector(4)].concat());
    let loads = |restraint| {
        let mut options = support::options("gfx1030");
        options.restraints.insert("f".into(), restraint);
        let after = egmerge::optimize(&text, &options).unwrap().functions[0].after;
        (after.scalar, after.vector)
    };
    let ladder = [Restraint::None, Restraint::Local, Restraint::VectorOnly, Restraint::Untouched];
    assert_eq!(ladder.map(loads), [(1, 1), (2, 1), (3, 1), (3, 2)]);
}

#[test]
fn a_function_s_own_limits_bound_its_registers() {
    let limits = |cpu, attributes: &str, info: &str| {
        let ir = format!("--- |\n  define amdgpu_cs void @f() {attributes} {{\n    ret void\n  }}\n...\n");
        let text = format!(
            "{ir}---\nname: f\nmachineFunctionInfo:\n  isEntryFunction: true\n  {info}\nbody: |\n  bb.0:\n    S_ENDPGM 0\n"
        );
        let module = Module::parse(&text).unwrap();
        let function = module.function(0).unwrap();
        Facts::new(Code::new(&function, &module.ir, &support::options(cpu).target).unwrap()).pressure().limit
    };
    assert_eq!(limits("gfx900", "", ""), [74, 24]);
    assert_eq!(limits("gfx900", "", "occupancy: 8"), [94, 32]);
    assert_eq!(limits("gfx900", r#""amdgpu-waves-per-eu"="1,4""#, ""), [102, 64]);
    assert_eq!(limits("gfx900", r#""amdgpu-num-sgpr"="48" "amdgpu-num-vgpr"="16""#, ""), [42, 16]);
    assert_eq!(limits("gfx1200", "", "occupancy: 4"), [106, 256]);
    assert_eq!(limits("gfx1200", "", "occupancy: 4\n  dynamicVGPRBlockSize: 16"), [106, 128]);
}

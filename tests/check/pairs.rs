//! Pairs of functions on either side of each thing that the validator must know.

use egmerge::check::Verdict;

use crate::diff::{Diff, diff};

/// Two global loads, of which the second moves up past `BETWEEN`.
fn hoisted(between: &str) -> Diff {
    diff(&format!(
        "- %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, @global
         + %w:vreg_64 = GLOBAL_LOAD_DWORDX2 %p, 0, 0, @global
         + %a:vgpr_32 = COPY %w.sub0
         + %b:vgpr_32 = COPY %w.sub1
           {between}
         - %b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4, 0, @global
           @use"
    ))
}

#[test]
fn a_wrong_lane_is_named_with_both_loads() {
    hoisted("").proved();
    let Verdict::Refuted(finding) = hoisted("").with("%w.sub1", "%w.sub0").verdict() else { panic!() };
    assert_eq!(finding.message, "dword 0 of %b in S_ENDPGM was byte 4 of a load and is byte 0 of a load");
    assert!(finding.before.unwrap().text.starts_with("%b:vgpr_32 = GLOBAL_LOAD_DWORD %p, 4"));
    assert!(finding.after.unwrap().text.starts_with("%w:vreg_64 = GLOBAL_LOAD_DWORDX2"));
    hoisted("").with("DWORDX2 %p", "DWORDX2 %q").refuted("address");
}

#[test]
fn a_load_passes_only_stores_that_cannot_reach_its_bytes() {
    let store = hoisted("GLOBAL_STORE_DWORD %p, %u, 8, 0, @store");
    store.proved();
    store.with("%u, 8", "%u, 0").proved();
    store.with("%u, 8", "%u, 7").refuted("changed places with `GLOBAL_STORE_DWORD");
    store.with("STORE_DWORD %p", "STORE_DWORD %q").refuted("changed places");
    hoisted("DS_WRITE_B32_gfx9 %u, %v, 0, 0, @v :: (store (s32), addrspace 3)").proved();
    hoisted("FLAT_STORE_DWORD %q, %v, 0, 0, @v, implicit $flat_scr :: (store (s32))").refuted("changed places");
}

#[test]
fn only_memory_that_cannot_change_is_read_across_a_fence() {
    let fenced = hoisted("ATOMIC_FENCE 7, 1");
    fenced.refuted("ATOMIC_FENCE");
    fenced.with("@global", "@v :: (invariant load @size, addrspace 1)").proved();
    fenced.with("4, 0, @global", "4, 0, @v :: (\"amdgpu-noclobber\" load (s32), addrspace 1)").proved();
    fenced
        .with("X2 %p, 0, 0, @global", "X2 %p, 0, 0, @v :: (invariant load (s64), addrspace 1)")
        .refuted("`invariant`");
}

#[test]
fn distinct_objects_do_not_alias() {
    let store = hoisted("GLOBAL_STORE_DWORD %q, %u, 0, 0, @v :: (store (s32) into %ir.q, addrspace 1)");
    let store = store.with("@global", "@v :: (load @size from %ir.p, addrspace 1)");
    Diff { ir: "define void @f(ptr addrspace(1) noalias %p, ptr addrspace(1) %q) {\n  ret void\n  }", ..store.clone() }
        .proved();
    Diff { ir: "define void @f(ptr addrspace(1) %p, ptr addrspace(1) %q) {\n  ret void\n  }", ..store }
        .refuted("changed places");
}

#[test]
fn a_wider_load_may_not_take_the_alias_scopes_of_one_part() {
    let scoped = "%p, 0, 0, @v :: (load @size, !noalias !1, addrspace 1)";
    hoisted("").with("%p, 0, 0, @global", scoped).refuted("alias metadata");
    hoisted("").with("@global", "@v :: (load @size, !noalias !1, addrspace 1)").proved();
    hoisted("").with("%p, 0, 0, @global", "%p, 0, 0, @v :: (load (s32), addrspace 4)").refuted("address space");
}

#[test]
fn a_store_keeps_its_order_with_whatever_may_touch_its_bytes() {
    let sunk = diff(
        "- GLOBAL_STORE_DWORD %p, %u, 0, 0, @store
           %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 8, 0, @global
           GLOBAL_STORE_DWORD %p, %u, 12, 0, @store
         - GLOBAL_STORE_DWORD %p, %v, 4, 0, @store
         + %w:vreg_64 = REG_SEQUENCE %u, %subreg.sub0, %v, %subreg.sub1
         + GLOBAL_STORE_DWORDX2 %p, %w, 0, 0, @store
           S_ENDPGM 0, implicit %a",
    );
    sunk.proved();
    sunk.with("%p, 8,", "%p, 0,").refuted("changed places");
    sunk.with("%p, %u, 12", "%q, %u, 12").refuted("changed places");
    sunk.with("%p, %u, 12", "%p, %v, 0").refuted("stored data");
    sunk.with("GLOBAL_STORE_DWORD %p, %u, 12, 0, @store", "S_BARRIER").refuted("S_BARRIER");
    sunk.with("%u, %subreg.sub0, %v", "%v, %subreg.sub0, %u").refuted("stored data");
    sunk.with("%v, 4,", "%v, 16,").refuted("store to byte 4");
    sunk.with("%w, 0, 0", "%w, 0, 1").refuted("cpol");
}

#[test]
fn a_store_in_a_loop_counts_for_every_load_of_the_loop() {
    let looped = diff(
        "  %a:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 :: (load (s32), addrspace 1)
         + %b:sreg_32 = COPY %a
           bb.1:
         - %b:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 :: (load (s32), addrspace 1)
           DS_WRITE_B32_gfx9 %u, %v, 0, 0, @v :: (store (s32), addrspace 3)
           S_CBRANCH_SCC1 %bb.1, implicit undef $scc
           bb.2:
           @use",
    );
    looped.proved();
    looped
        .with(
            "DS_WRITE_B32_gfx9 %u, %v, 0, 0, @v :: (store (s32), addrspace 3)",
            "GLOBAL_STORE_DWORD %q, %u, 0, 0, @store",
        )
        .refuted("changed places");
}

#[test]
fn extra_bytes_must_be_known_to_exist() {
    let wide = diff(
        "- %a:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 @const
         - %b:sreg_32 = S_LOAD_DWORD_IMM %ptr, 8, 0 @const
         + %w:sgpr_128 = S_LOAD_DWORDX4_IMM %ptr, 0, 0 :: (invariant load (s128), align 4, addrspace 4)
         + %a:sreg_32 = COPY %w.sub0
         + %b:sreg_32 = COPY %w.sub2
           @use",
    );
    wide.refuted("reads byte 12");
    wide.with("%ptr, 8,", "%ptr, 12,").with("sub2", "sub3").proved();
    wide.with("8, 0 @const", "8, 0 :: (invariant load (s32), align 8, addrspace 4)").proved();
    wide.with("0, 0 @const", "0, 0 :: (invariant load (s32), align 8, addrspace 4)").proved();
    wide.with("S_LOAD", "S_BUFFER_LOAD").with("%ptr", "%buf").proved();
    wide.with("S_LOAD", "S_BUFFER_LOAD")
        .with("%ptr", "%buf")
        .with("%buf, 8", "%buf, 2")
        .on("gfx700")
        .refuted("reads byte 12");
    let far = |offset| wide.with("@use", &format!("%c:sreg_32 = S_LOAD_DWORD_IMM %ptr, {offset}, 0 @const\n@use"));
    far(4104).proved();
    far(4108).refuted("reads byte 12");
    far(16).with("%c:", "INLINEASM &\"\", 1\n%c:").refuted("reads byte 12");
}

#[test]
fn a_load_moves_above_a_branch_only_if_every_path_has_it() {
    let early = diff(
        "+ %w:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 @const
           S_CBRANCH_SCC1 %bb.2, implicit undef $scc
           bb.1:
         - %a:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 @const
         + %a:sreg_32 = COPY %w
           S_ENDPGM 0, implicit %a
           bb.2:
           %b:sreg_32 = S_LOAD_DWORD_IMM %ptr, 64, 0 @const
           S_ENDPGM 0, implicit %b",
    );
    early.refuted("not known to exist");
    early.with("%ptr, 64", "%ptr, 0").proved();
    early.with("%ptr, 64", "%ptr, 0").with("bb.2:", "bb.2:\nSI_KILL_I1_PSEUDO %mask, 0").refuted("not known to exist");
    early
        .with(
            "%a:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 @const",
            "%a:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 :: (dereferenceable invariant load (s32), addrspace 4)",
        )
        .proved();
}

#[test]
fn a_pointer_that_is_loaded_in_a_branch_promises_nothing_above_it() {
    let above = diff(
        "+ %base:sgpr_64 = S_LOAD_DWORDX2_IMM %ptr, 0, 0 @promised
         + %a:sreg_32 = S_LOAD_DWORD_IMM %base, 0, 0 @promised
           S_CBRANCH_SCC1 %bb.2, implicit undef $scc
           bb.1:
         - %base:sgpr_64 = S_LOAD_DWORDX2_IMM %ptr, 0, 0 @promised
         - %a:sreg_32 = S_LOAD_DWORD_IMM %base, 0, 0 @promised
           KILL %a, %base
           bb.2:",
    )
    .with("@promised", ":: (dereferenceable invariant load @size, align 4, addrspace 4)");
    above.refuted("not known to exist");
    above.with("IMM %base", "IMM %ptr").proved();
}

#[test]
fn lds_is_never_over_fetched() {
    diff(
        "- %a:vgpr_32 = DS_READ_B32_gfx9 %u, 0, 0, @v :: (load (s32), align 16, addrspace 3)
         - %b:vgpr_32 = DS_READ_B32_gfx9 %u, 8, 0, @lds
         + %w:vreg_96 = DS_READ_B96_gfx9 %u, 0, 0, @lds
         + %a:vgpr_32 = COPY %w.sub0
         + %b:vgpr_32 = COPY %w.sub2
           @use",
    )
    .refuted("reads byte 4");
}

#[test]
fn a_wide_lds_access_needs_its_alignment() {
    let wide = hoisted("")
        .with("GLOBAL_LOAD_DWORDX2 %p", "DS_READ_B64_gfx9 %u")
        .with("GLOBAL_LOAD_DWORD %p", "DS_READ_B32_gfx9 %u");
    wide.with("@global", "@lds").refuted("8-byte aligned");
    wide.with("0, 0, @global", "0, 0, @v :: (load @size, align 8, addrspace 3)").with("@global", "@lds").proved();
}

#[test]
fn a_32_bit_addition_folds_only_where_it_cannot_wrap() {
    let folded = diff(
        "  %x:sreg_32 = COPY %s
           %y:sreg_32 = S_ADD_I32 %x, 4, @scc
         - %a:sreg_32 = S_BUFFER_LOAD_DWORD_SGPR_IMM %buf, %y, 0, 0 @const
         + %a:sreg_32 = S_BUFFER_LOAD_DWORD_SGPR_IMM %buf, %x, 4, 0 @const
           S_ENDPGM 0, implicit %a",
    );
    assert_ne!(folded.verdict(), Verdict::Proved);
    folded.with("= S_ADD", "= nuw S_ADD").proved();
    folded.with("COPY %s", "S_AND_B32 %s, 65535, @scc").proved();
    folded.with("COPY %s", "S_LSHL_B32 %s, 3, @scc").proved();
    assert_ne!(folded.with("COPY %s", "S_LSHL_B32 %s, 2, @scc").verdict(), Verdict::Proved);
    folded
        .with("%y:sreg_32 = S_ADD", "+ %y:sreg_32 = nuw S_ADD_I32 %x, 4, @scc\n- %y:sreg_32 = S_ADD")
        .unknown("`nuw`");
}

#[test]
fn additions_that_may_wrap_are_one_addition_up_to_the_alignment() {
    let regrouped = diff(
        "  %x:sreg_32 = S_MUL_I32 %s, 160
           %y:sreg_32 = S_ADD_I32 %x, 188, @scc
           %z:sreg_32 = S_SUB_I32 %y, 44, @scc
         - %a:sreg_32 = S_BUFFER_LOAD_DWORD_SGPR_IMM %buf, %z, 0, 0 @const
         + %w:sreg_32 = S_ADD_I32 %x, 128, @scc
         + %a:sreg_32 = S_BUFFER_LOAD_DWORD_SGPR_IMM %buf, %w, 16, 0 @const
           S_ENDPGM 0, implicit %a",
    );
    regrouped.proved();
    let wrong = [
        regrouped.with("%s, 160", "%s, 144"),
        regrouped.with("%x, 128", "%x, 96").with("%w, 16", "%w, 48"),
        regrouped.with("%y, 44", "44, %y"),
    ];
    wrong.iter().for_each(|wrong| assert_ne!(wrong.verdict(), Verdict::Proved));
}

#[test]
fn lds_bytes_exist_only_under_the_m0_that_read_them() {
    let widened = diff(
        "  $m0 = S_MOV_B32 -1
         - %a:vgpr_32 = DS_READ_B32 %u, 0, 0, implicit $m0, @v :: (load (s32), align 8, addrspace 3)
         + %w:vreg_64 = DS_READ_B64 %u, 0, 0, implicit $m0, @lds
         + %a:vgpr_32 = COPY %w.sub0
           S_NOP 0
           %b:vgpr_32 = DS_READ_B32 %u, 4, 0, implicit $m0, @lds
           @use",
    )
    .on("gfx803");
    widened.proved();
    widened.with("S_NOP 0", "$m0 = S_MOV_B32 64").refuted("not known to exist");
}

#[test]
fn lds_additions_fold_from_gfx7_on() {
    let folded = diff(
        "  $m0 = S_MOV_B32 -1
           %x:vgpr_32, dead %c:sreg_64 = V_ADD_CO_U32_e64 16, %u, 0, @v
         - %a:vgpr_32 = DS_READ_B32 %x, 0, 0, implicit $m0, @lds
         + %a:vgpr_32 = DS_READ_B32 %u, 16, 0, implicit $m0, @lds
           S_ENDPGM 0, implicit %a",
    );
    folded.on("gfx700").proved();
    assert_ne!(folded.on("gfx600").verdict(), Verdict::Proved);
    folded.on("gfx700").with("+ %a", "$m0 = S_MOV_B32 64\n+ %a").refuted("M0");
}

#[test]
fn a_64_bit_addition_folds_with_its_own_carry_and_not_into_flat() {
    let folded = diff(
        "  %lo:vgpr_32, %c:sreg_64 = V_ADD_CO_U32_e64 %p.sub0, 64, 0, @v
           %other:vgpr_32, %d:sreg_64 = V_ADD_CO_U32_e64 %q.sub0, 64, 0, @v
           %hi:vgpr_32, dead %e:sreg_64 = V_ADDC_U32_e64 %p.sub1, 0, %c, 0, @v
           %far:vreg_64 = REG_SEQUENCE %lo, %subreg.sub0, %hi, %subreg.sub1
         - %a:vgpr_32 = GLOBAL_LOAD_DWORD %far, 0, 0, @global
         + %a:vgpr_32 = GLOBAL_LOAD_DWORD %p, 64, 0, @global
           S_ENDPGM 0, implicit %a",
    );
    folded.proved();
    assert_ne!(folded.with("0, %c,", "0, %d,").verdict(), Verdict::Proved);
    assert_ne!(folded.with("GLOBAL_", "FLAT_").verdict(), Verdict::Proved);
    let volatile = folded.with("@global", "@v :: (volatile load (s32), addrspace 1)");
    volatile.proved();
    volatile.with("%p, 64, 0", "%p, 60, 0").refuted("at byte 60");
    folded.with("64, 0, @", "4096, 0, @").refuted("out of range");
}

#[test]
fn a_buffer_merge_needs_an_offset_that_cannot_wrap_inside_it() {
    let merged = diff(
        "  %x:vgpr_32 = COPY %u
         - %a:vgpr_32 = BUFFER_LOAD_DWORD_OFFEN %x, %buf, 0, 0, 0, 0, @buffer
         - %b:vgpr_32 = BUFFER_LOAD_DWORD_OFFEN %x, %buf, 0, 4, 0, 0, @buffer
         + %w:vreg_64 = BUFFER_LOAD_DWORDX2_OFFEN %x, %buf, 0, 0, 0, 0, @buffer
         + %a:vgpr_32 = COPY %w.sub0
         + %b:vgpr_32 = COPY %w.sub1
           @use",
    );
    merged.refuted("--relaxed-bounds");
    merged.with("COPY %u", "V_LSHLREV_B32_e64 2, %u, @v").refuted("--relaxed-bounds");
    merged.with("COPY %u", "V_LSHLREV_B32_e64 3, %u, @v").proved();
    let bounded = merged.with("COPY %u", "V_LSHRREV_B32_e64 1, %u, @v");
    bounded.proved();
    bounded.with("0, 0, @buffer", "0, 1, @buffer").refuted("cannot be resized");
    bounded.with("@buffer", "@v :: (load (s32), addrspace 5)").refuted("cannot be resized");
}

#[test]
fn halves_are_followed_through_extractions() {
    let fused = diff(
        "- %a:vgpr_32 = GLOBAL_LOAD_USHORT %p, 0, 0, @v :: (load (s16), align 4, addrspace 1)
         - %b:vgpr_32 = GLOBAL_LOAD_SSHORT %p, 2, 0, @v :: (load (s16), addrspace 1)
         + %w:vgpr_32 = GLOBAL_LOAD_DWORD %p, 0, 0, @global
         + %a:vgpr_32 = V_AND_B32_e64 65535, %w, @v
         + %b:vgpr_32 = V_BFE_I32_e64 %w, 16, 16, @v
           @use",
    );
    fused.proved();
    fused.with("V_BFE_I32_e64 %w, 16, 16", "V_ASHRREV_I32_e64 16, %w").proved();
    fused.with("V_BFE_I32", "V_BFE_U32").refuted("was the sign of byte 3 and is the constant 0");
    fused.with("%w, 16, 16", "%w, 8, 16").refuted("was byte 2");
    fused.with("align 4", "align 2").refuted("4-byte aligned");
}

#[test]
fn glue_may_not_overwrite_a_live_scc() {
    let narrowed = diff(
        "  S_CMP_EQ_U32 %s, 0, implicit-def $scc
         - %a:sreg_32 = S_LOAD_U16_IMM %ptr, 0, 0 :: (invariant load (s16), align 4, addrspace 4)
         + %w:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 @const
         + %a:sreg_32 = S_AND_B32 %w, 65535, @scc
           %b:sreg_32 = S_CSELECT_B32 1, 2, implicit $scc
           @use",
    )
    .on("gfx1200");
    narrowed.refuted("SCC");
    narrowed.with("%b:sreg_32", "bb.1:\nbb.2:\n%b:sreg_32").refuted("SCC");
    narrowed.with("%b:sreg_32", "S_CMP_EQ_U32 %s, 1, implicit-def $scc\n%b:sreg_32").proved();
}

#[test]
fn a_uniform_load_becomes_scalar_only_if_it_runs_and_nothing_wrote_it() {
    let scalar = diff(
        "  %zero:vgpr_32 = V_MOV_B32_e32 0, @v
         - %w:vgpr_32 = GLOBAL_LOAD_UBYTE_SADDR %ptr, %zero, 3, 0, @v :: (invariant load (s8), addrspace 1)
         - %a:sreg_32 = V_READFIRSTLANE_B32 %w, @v
         + %a:sreg_32 = S_LOAD_U8_IMM %ptr, 3, 0 :: (invariant load (s8), addrspace 1)
           S_ENDPGM 0, implicit %a",
    )
    .on("gfx1200");
    scalar.proved();
    scalar.with("invariant ", "").refuted("scalar load");
    scalar.with("invariant", "\"amdgpu-noclobber\"").proved();
    let masked = scalar.with("%zero:", "$exec = S_MOV_B64 %mask\n%zero:");
    masked.refuted("not known to exist");
    masked.with("invariant", "dereferenceable invariant").proved();
    assert_ne!(scalar.with("%ptr, %zero", "%ptr, %u").verdict(), Verdict::Proved);
}

#[test]
fn a_read_sinks_only_where_its_exec_covers_its_uses_and_it_needs_no_neighbours() {
    let sunk = diff(
        "- %a:vgpr_32 = IMAGE_SAMPLE_LZ_V1_V2 %p, %image, %buf, 1, 0, 0, 0, 0, 0, 0, 0, @buffer
           %saved:sreg_64 = SI_IF %mask, %bb.2, @cf
           bb.1:
         + %a:vgpr_32 = IMAGE_SAMPLE_LZ_V1_V2 %p, %image, %buf, 1, 0, 0, 0, 0, 0, 0, 0, @buffer
           %b:vgpr_32 = V_NOT_B32_e32 %a, @v
           bb.2:
           SI_END_CF %saved, @cf
           S_ENDPGM 0",
    );
    sunk.proved();
    sunk.with("_LZ", "").refuted("implicit derivatives");
    sunk.with("%b:vgpr_32 = V_NOT_B32_e32 %a, @v", "%b:sreg_32 = V_READLANE_B32 %a, 5").refuted("EXEC");
    sunk.with("S_ENDPGM 0", "S_ENDPGM 0, implicit %a").refuted("has not defined it");
    sunk.with("bb.1:", "bb.1:\nGLOBAL_STORE_DWORD %q, %u, 0, 0, @store").refuted("changed places");
    let hoisted = sunk.with("- %a", "* %a").with("+ %a", "- %a").with("* %a", "+ %a");
    hoisted.refuted("reads nothing at its address");
    let earlier = "%c:vgpr_32 = IMAGE_SAMPLE_V1_V2 %p, %image, %buf, 2, 0, 0, 0, 0, 0, 0, 0, @buffer\n%saved:";
    hoisted.with("%saved:", earlier).proved();
}

#[test]
fn a_coordinate_of_implicit_derivatives_keeps_its_lanes() {
    let sunk = diff(
        "- %a:vreg_64 = GLOBAL_LOAD_DWORDX2 %p, 0, 0, @global
           %saved:sreg_64 = SI_IF %mask, %bb.2, @cf
           bb.1:
         + %a:vreg_64 = GLOBAL_LOAD_DWORDX2 %p, 0, 0, @global
           %b:vgpr_32 = IMAGE_SAMPLE_V1_V2 %a, %image, %buf, 1, 0, 0, 0, 0, 0, 0, 0, @buffer
           KILL %b
           bb.2:
           SI_END_CF %saved, @cf",
    );
    sunk.refuted("derivatives");
    sunk.with("SAMPLE_V1", "SAMPLE_LZ_V1").proved();
}

#[test]
fn a_load_that_will_run_in_inactive_lanes_is_not_widened() {
    let strict =
        |input| hoisted("").with("@use", &format!("%c:vgpr_32 = {input}\n%d:vgpr_32 = STRICT_WWM %c, @v\n@use"));
    strict("V_NOT_B32_e32 %a, @v").unknown("inactive lanes");
    strict("V_NOT_B32_e32 %u, @v").proved();
    strict("V_SET_INACTIVE_B32 0, %a, 0, 0, %mask, @v").proved();
}

#[test]
fn exec_is_restored_after_a_region_unless_lanes_died_in_it() {
    let region = "%saved:sreg_64 = SI_IF %mask, %bb.2, @cf\nbb.1:\nKILL %u\nbb.2:\nSI_END_CF %saved, @cf";
    let sunk = diff(&format!(
        "- %a:vgpr_32 = IMAGE_SAMPLE_V1_V2 %p, %image, %buf, 1, 0, 0, 0, 0, 0, 0, 0, @buffer
           {region}
         + %a:vgpr_32 = IMAGE_SAMPLE_V1_V2 %p, %image, %buf, 1, 0, 0, 0, 0, 0, 0, 0, @buffer
           S_ENDPGM 0, implicit %a"
    ));
    sunk.proved();
    let invariant = sunk.with("@buffer", "@v :: (invariant load (s32), addrspace 8)");
    invariant.with("KILL %u", "S_SETREG_B32 %s, 2177, implicit-def $mode").refuted("floating-point mode");
    sunk.with("KILL %u", "SI_DEMOTE_I1 %mask, 0").refuted("implicit derivatives");
}

#[test]
fn exec_is_followed_through_a_save_and_a_restore() {
    let masked = "%saved:sreg_64 = COPY $exec\n$exec = S_AND_B64 $exec, %mask, @scc\nKILL %u\n$exec = S_MOV_B64 %saved";
    hoisted(masked).proved();
    hoisted(masked).with("S_MOV_B64 %saved", "S_MOV_B64 %mask").refuted("EXEC");
    hoisted(masked).with("$exec = S_MOV_B64 %saved", "$exec_lo = S_MOV_B32 %saved.sub0").refuted("EXEC");
    // Under fewer lanes, the first load would fetch the second's bytes for lanes that never read them.
    hoisted(masked).with("$exec = S_MOV_B64 %saved", "").refuted("not known to exist");
}

#[test]
fn a_generic_load_is_widened_only_if_nothing_wrote_it() {
    let widened = diff(
        "  %base:sgpr(p1) = COPY %ptr
         - %a:sgpr(s32) = G_SEXTLOAD %base(p1) :: (invariant load (s8), align 4, addrspace 1)
         + %w:sgpr(s32) = G_LOAD %base(p1) :: (invariant load (s32), addrspace 1)
         + %a:sgpr(s32) = G_SEXT_INREG %w(s32), 8
           S_ENDPGM 0, implicit %a(s32)",
    );
    widened.proved();
    widened.with("invariant ", "").refuted("scalar load");
    widened.with("align 4", "align 2").refuted("not known to exist");
    widened
        .with("sgpr(p1) = COPY %ptr", "sgpr(p3) = COPY %s")
        .with("(p1)", "(p3)")
        .with("addrspace 1", "addrspace 3")
        .refuted("LDS");
    widened.with("(s32), 8", "(s32), 16").refuted("sign of byte 0");
}

#[test]
fn a_volatile_generic_load_fills_a_dword_only_if_the_scalar_unit_can_read_it() {
    let filled = diff(
        "  %base:sgpr(p4) = COPY %ptr
         - %a:sgpr(s16) = G_ZEXTLOAD %base(p4) :: (volatile load (s8), addrspace 4)
         + %w:sgpr(s32) = G_ZEXTLOAD %base(p4) :: (volatile load (s8), addrspace 4)
         + %a:sgpr(s16) = G_TRUNC %w(s32)
           S_ENDPGM 0, implicit %a(s16)",
    )
    .on("gfx1200");
    filled.proved();
    filled.with("(p4)", "(p1)").with("addrspace 4", "addrspace 1").unknown("operand 0");
    filled.with("COPY %ptr", "COPY %s").with("(p4)", "(p3)").with("addrspace 4", "addrspace 3").unknown("operand 0");
}

#[test]
fn a_scalar_load_cannot_rely_on_what_a_vector_load_tolerates() {
    let scalar = diff(
        "  %zero:vgpr_32 = V_MOV_B32_e32 0, @v
         - %w:vgpr_32 = GLOBAL_LOAD_DWORD_SADDR %ptr, %zero, 0, 0, @v :: (invariant load (s32), align 4, addrspace 1)
         - %a:sreg_32 = V_READFIRSTLANE_B32 %w, @v
         + %a:sreg_32 = S_LOAD_DWORD_IMM %ptr, 0, 0 @const
           S_ENDPGM 0, implicit %a",
    );
    scalar.proved();
    scalar.with("align 4", "align 2").refuted("4-byte aligned");
}

#[test]
fn a_scalar_of_a_divergent_loop_is_not_what_each_lane_saw() {
    let moved = diff(
        "  bb.1:
           %i:sreg_32 = PHI %s, %bb.0, %next, %bb.1
           %next:sreg_32 = S_ADD_I32 %i, 1, @scc
         - %a:vgpr_32 = COPY %i
           SI_LOOP %mask, %bb.1, @cf
           bb.2:
           SI_END_CF %mask, @cf
         + %a:vgpr_32 = COPY %i
           S_ENDPGM 0, implicit %a",
    );
    moved.refuted("last iteration");
    moved.with("COPY %i", "COPY %s").proved();
    moved
        .with("SI_LOOP %mask, %bb.1, @cf", "S_CBRANCH_SCC1 %bb.1, implicit undef $scc")
        .with("SI_END_CF %mask, @cf", "")
        .proved();
}

#[test]
fn loads_through_equal_pointers_merge_only_while_the_pointers_stay_equal() {
    let chased = diff(
        "  %x:sgpr_64 = S_LOAD_DWORDX2_IMM %ptr, 0, 0 :: (invariant load (s64), addrspace 1)
           GLOBAL_STORE_DWORD %q, %u, 0, 0, @store
           %y:sgpr_64 = S_LOAD_DWORDX2_IMM %ptr, 0, 0 :: (invariant load (s64), addrspace 1)
         - %a:sreg_32 = S_LOAD_DWORD_IMM %x, 0, 0 @const
         - %b:sreg_32 = S_LOAD_DWORD_IMM %y, 4, 0 @const
         + %w:sgpr_64 = S_LOAD_DWORDX2_IMM %x, 0, 0 @const
         + %a:sreg_32 = COPY %w.sub0
         + %b:sreg_32 = COPY %w.sub1
           @use",
    );
    chased.proved();
    chased.with("(invariant load (s64)", "(load (s64)").refuted("changed places");
}

#[test]
fn a_pointer_may_be_loaded_anew_more_often_than_any_search_reaches() {
    let step = "%base#:vreg_64 = GLOBAL_LOAD_DWORDX2 %p, 0, 0, @global
              - %a#:vgpr_32 = GLOBAL_LOAD_DWORD %base#, 0, 0, @global
              - %b#:vgpr_32 = GLOBAL_LOAD_DWORD %base#, 4, 0, @global
              - %w#:vreg_64 = REG_SEQUENCE %a#, %subreg.sub0, %b#, %subreg.sub1
              + %w#:vreg_64 = GLOBAL_LOAD_DWORDX2 %base#, 0, 0, @global
                GLOBAL_STORE_DWORDX2 %q, %w#, 0, 0, @store\n";
    diff(&(0..1500).map(|index| step.replace('#', &index.to_string())).collect::<String>()).proved();
}

#[test]
fn a_physical_base_is_the_same_until_it_is_written() {
    hoisted("").with("%p,", "$vgpr0_vgpr1,").proved();
    hoisted("$vgpr1 = COPY %u").with("%p,", "$vgpr0_vgpr1,").refuted("address");
}

#[test]
fn a_result_that_nothing_reads_must_survive() {
    let unused = hoisted("").with("@use", "S_ENDPGM 0");
    unused.proved();
    unused.with("+ %a:", "+ %c:").with("+ %b:", "+ %d:").proved();
    unused.with("%w.sub1", "%w.sub0").refuted("was byte 4");
    unused.with("+ %b:vgpr_32 = COPY %w.sub1", "").unknown("unused result");
}

#[test]
fn what_is_not_modelled_is_unknown() {
    let changed = |old: &str, new: &str| diff(&format!("- {old}\n+ {new}\nS_ENDPGM 0, implicit %a"));
    changed("%a:vgpr_32 = V_ADD_U32_e64 %u, %u, 0, @v", "%a:vgpr_32 = V_LSHLREV_B32_e64 1, %u, @v")
        .unknown("computed value");
    changed("%a:vgpr_32 = V_NOT_B32_e32 %u, @v", "%a:vgpr_32 = V_XOR_B32_e32 -1, %u, @v").unknown("has become another");
    diff("+ bb.1:\nS_ENDPGM 0").unknown("blocks");
    let reassigned = diff("%u:vgpr_32 = COPY %v\nS_ENDPGM 0, implicit %u");
    reassigned.proved();
    reassigned.with("S_ENDPGM", "+ %u:vgpr_32 = COPY %p.sub0\nS_ENDPGM").unknown("SSA");
}

#[test]
fn instructions_that_are_not_modelled_must_not_change() {
    let changed = |old: &str, new: &str| diff(&format!("- {old}\n+ {new}\nS_ENDPGM 0"));
    changed("EXP 0, %u, %u, %u, %v, 0, 0, 15, @v", "EXP 0, %u, %u, %v, %u, 0, 0, 15, @v").refuted("%u in EXP");
    changed("ATOMIC_FENCE 7, 1", "ATOMIC_FENCE 7, 2").refuted("operand 1");
    changed("ATOMIC_FENCE 7, 1", "").refuted("missing");
    let atomic = |order| format!("GLOBAL_ATOMIC_ADD %p, %u, 0, 0, @v :: (load store {order} (s32), addrspace 1)");
    changed(&atomic("seq_cst"), &atomic("monotonic")).refuted("ordering");
    diff("- %a:vgpr_32 = COPY %u\nS_BRANCH %bb.1\n+ %a:vgpr_32 = COPY %u\nbb.1:\nS_ENDPGM 0, implicit %a")
        .refuted("after a terminator");
}

#[test]
fn long_chains_and_deep_nesting_need_no_deep_stack() {
    const DEPTH: usize = 5000;
    let mut text = String::from("%x0:vreg_64 = COPY %p\n");
    for level in 0..DEPTH {
        let (next, join) = (level + 1, 2 * DEPTH - level);
        text += &format!(
            "%x{next}:vreg_64 = GLOBAL_LOAD_DWORDX2 %x{level}, 0, 0, @global\n%m{level}:sreg_64 = SI_IF %mask, %bb.{join}, @cf\nbb.{next}:\n"
        );
    }
    text += &format!("KILL %x{DEPTH}\n");
    for level in (0..DEPTH).rev() {
        text += &format!("bb.{}:\nSI_END_CF %m{level}, @cf\n", 2 * DEPTH - level);
    }
    let nested = diff(&format!("{text}+ %spare:vgpr_32 = COPY %u\nS_ENDPGM 0"));
    nested.proved();
    nested.with("%x0:vreg_64 = COPY %p", "- %x0:vreg_64 = COPY %p\n+ %x0:vreg_64 = COPY %q").refuted("address");
}

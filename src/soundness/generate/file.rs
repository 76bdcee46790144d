//! The MIR file around a body.

use super::KERNARG_BYTES;
use super::site::KERNARG_REGISTER;

const SCOPES: &str = "  !0 = distinct !{!0}
  !1 = distinct !{!1, !0}
  !2 = distinct !{!2, !0}
  !3 = !{!1}
  !4 = !{!2}
";
const RELAXED_TYPED_BOUNDS: &str = "  !llvm.module.flags = !{!5}
  !5 = !{i32 7, !\"amdgpu.tbuffer.oob.mode\", i32 1}
";

pub struct File {
    pub cpu: &'static str,
    pub features: String,
    pub is_kernel: bool,
    pub is_generic: bool,
    pub relaxes_typed: bool,
    /// How many bytes of `%p`, in `$sgpr32_sgpr33`, are dereferenceable.
    pub promised_bytes: Option<u64>,
}

fn only_if(needed: bool, text: &str) -> &str {
    if needed { text } else { "" }
}

impl File {
    /// The IR holds only what the body refers to, to keep counterexamples short.
    pub fn around(&self, body: &str) -> String {
        let Self { cpu, features, .. } = self;
        let convention = if self.is_kernel { "amdgpu_kernel" } else { "amdgpu_ps" };
        let first = self.promised_bytes.map_or("ptr addrspace(1)".into(), |bytes| {
            format!("<32 x i32> inreg %others, ptr addrspace(1) inreg dereferenceable({bytes})")
        });
        let pointers = format!("{first} %p, ptr addrspace(1) %q, ptr addrspace(1) noalias %own");
        let pointers = only_if(body.contains("%ir."), &pointers);
        let (scopes, flags) =
            (only_if(body.contains(", !"), SCOPES), only_if(self.relaxes_typed, RELAXED_TYPED_BOUNDS));
        let generic = only_if(self.is_generic, "legalized: true\nregBankSelected: true\n");
        let kernarg = format!(
            "machineFunctionInfo:
  explicitKernArgSize: {KERNARG_BYTES}
  argumentInfo:
    kernargSegmentPtr: {{ reg: '$sgpr{KERNARG_REGISTER}_sgpr{}' }}
",
            KERNARG_REGISTER + 1
        );
        let kernarg = only_if(self.is_kernel, &kernarg);
        format!(
            r#"--- |
  target triple = "amdgcn-amd-amdpal"
  define {convention} void @generated({pointers}) #0 {{
    ret void
  }}
  attributes #0 = {{ "target-cpu"="{cpu}" "target-features"="{features}" }}
{scopes}{flags}...
---
name: generated
tracksRegLiveness: true
{generic}{kernarg}body: |
{body}...
"#
        )
    }
}

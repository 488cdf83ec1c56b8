//! The functions that traces call, in the order of the VM's table. Builds differ in a few entries.

use vmscope_model::Name;

/// `+` marks OpenResty's additions; `<` and `>` what left and what came when conversions to
/// unsigned integers were unified. A name in brackets has no address on our processors, and one in
/// parentheses only in older builds for aarch64.
const HELPERS: &str = "\
    lj_str_cmp lj_str_find lj_str_new lj_strscan_num lj_strfmt_int lj_strfmt_num lj_strfmt_char \
    lj_strfmt_putint lj_strfmt_putnum lj_strfmt_putquoted lj_strfmt_putfxint lj_strfmt_putfnum_int \
    lj_strfmt_putfnum_uint lj_strfmt_putfnum lj_strfmt_putfstr lj_strfmt_putfchar lj_buf_putmem \
    lj_buf_putstr lj_buf_putchar lj_buf_putstr_reverse lj_buf_putstr_lower lj_buf_putstr_upper \
    lj_buf_putstr_rep lj_buf_puttab lj_bufx_set lj_bufx_more lj_serialize_put lj_serialize_get \
    lj_serialize_encode lj_serialize_decode lj_buf_tostr lj_tab_new_ah lj_tab_new1 lj_tab_dup \
    lj_tab_clear lj_tab_newkey lj_tab_keyindex lj_vm_next lj_tab_len \
    +lj_tab_clone +lj_tab_isarray +lj_tab_nkeys +lj_tab_isempty lj_tab_len_hint lj_gc_step_jit \
    lj_gc_barrieruv lj_mem_newgco lj_prng_u64d lj_vm_modi log10 exp sin cos tan asin acos atan sinh \
    cosh tanh fputc fwrite fflush (lj_vm_floor) (lj_vm_ceil) (lj_vm_trunc) (sqrt) log lj_vm_log2 pow atan2 \
    ldexp [lj_vm_tobit] [softfp_add] [softfp_sub] [softfp_mul] [softfp_div] [softfp_cmp] \
    [softfp_i2d] [softfp_d2i] [lj_vm_sfmin] [lj_vm_sfmax] [lj_vm_tointg] [softfp_ui2d] [softfp_f2d] \
    <[softfp_d2ui] [softfp_d2f] [softfp_i2f] [softfp_ui2f] [softfp_f2i] <[softfp_f2ui] [fp64_l2d] \
    [fp64_ul2d] [fp64_l2f] [fp64_ul2f] <[fp64_d2l] <[fp64_d2ul] <[fp64_f2l] <[fp64_f2ul] \
    >[lj_vm_num2u64] lj_carith_divi64 lj_carith_divu64 lj_carith_modi64 lj_carith_modu64 \
    lj_carith_powi64 lj_carith_powu64 lj_cdata_newv lj_cdata_setfin strlen memcpy memset lj_vm_errno \
    [lj_carith_mul64] [lj_carith_shl64] [lj_carith_shr64] [lj_carith_sar64] [lj_carith_rol64] \
    [lj_carith_ror64]";

/// Until 2020.
const OLD_HELPERS: &str = "\
    lj_str_cmp lj_str_find lj_str_new lj_strscan_num lj_strfmt_int lj_strfmt_num lj_strfmt_char \
    lj_strfmt_putint lj_strfmt_putnum lj_strfmt_putquoted lj_strfmt_putfxint lj_strfmt_putfnum_int \
    lj_strfmt_putfnum_uint lj_strfmt_putfnum lj_strfmt_putfstr lj_strfmt_putfchar lj_buf_putmem \
    lj_buf_putstr lj_buf_putchar lj_buf_putstr_reverse lj_buf_putstr_lower lj_buf_putstr_upper \
    lj_buf_putstr_rep lj_buf_puttab lj_buf_tostr lj_tab_new_ah lj_tab_new1 lj_tab_dup lj_tab_clear \
    lj_tab_newkey lj_tab_len lj_gc_step_jit lj_gc_barrieruv lj_mem_newgco lj_math_random_step \
    lj_vm_modi sinh cosh tanh fputc fwrite fflush (lj_vm_floor) (lj_vm_ceil) (lj_vm_trunc) (sqrt) exp \
    lj_vm_exp2 log lj_vm_log2 log10 sin cos tan [lj_vm_powi] pow atan2 ldexp [lj_vm_tobit] [softfp_add] \
    [softfp_sub] [softfp_mul] [softfp_div] [softfp_cmp] [softfp_i2d] [softfp_d2i] [lj_vm_sfmin] \
    [lj_vm_sfmax] >[lj_vm_tointg] [softfp_ui2d] [softfp_f2d] [softfp_d2ui] [softfp_d2f] [softfp_i2f] \
    [softfp_ui2f] [softfp_f2i] [softfp_f2ui] [fp64_l2d] [fp64_ul2d] [fp64_l2f] [fp64_ul2f] [fp64_d2l] \
    [fp64_d2ul] [fp64_f2l] [fp64_f2ul] lj_carith_divi64 lj_carith_divu64 lj_carith_modi64 \
    lj_carith_modu64 lj_carith_powi64 lj_carith_powu64 lj_cdata_newv lj_cdata_setfin strlen memcpy \
    memset lj_vm_errno [lj_carith_mul64] [lj_carith_shl64] [lj_carith_shr64] [lj_carith_sar64] \
    [lj_carith_rol64] [lj_carith_ror64]";

/// The names of the variant that has as many entries, with the same ones left empty.
pub fn names(addresses: &[u64]) -> Option<Vec<Name>> {
    let variants = |list| ["<", "<+", ">", ">+"].map(|marks| (list, marks));
    [HELPERS, OLD_HELPERS].into_iter().flat_map(variants).find_map(|(list, marks)| {
        let entries =
            list.split(' ').filter_map(|entry| match entry.strip_prefix(['+', '<', '>']) {
                Some(name) => marks.contains(&entry[..1]).then_some(name),
                None => Some(entry),
            });
        let entries: Vec<_> = entries.collect();
        let agrees = |(name, address): (&&str, &u64)| {
            name.starts_with('(') || name.starts_with('[') == (*address == 0)
        };
        (entries.len() == addresses.len() && entries.iter().zip(addresses).all(agrees)).then(|| {
            entries.iter().map(|name| name.trim_matches(['[', ']', '(', ')']).into()).collect()
        })
    })
}

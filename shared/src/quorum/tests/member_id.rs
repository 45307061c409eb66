use std::num::IntErrorKind;

use proptest::prelude::*;

use crate::quorum::MemberId;

#[test]
fn reads_an_id_as_etcdctl_and_the_logs_print_it() {
    for text in ["8e9e05c52164694d", "8E9E05C52164694D", "0x8e9e05c52164694d", " 0X8e9e05c52164694d\n"] {
        assert_eq!(text.parse(), Ok(MemberId(0x8e9e_05c5_2164_694d)), "{text:?}");
    }
    assert_eq!("00ff".parse(), Ok(MemberId(255)));
    assert_eq!("10".parse(), Ok(MemberId(16)), "digits alone are still hexadecimal");
}

#[test]
fn refuses_what_is_no_id() {
    for (text, why) in [
        ("", IntErrorKind::Empty),
        ("0x", IntErrorKind::Empty),
        ("etcd-0", IntErrorKind::InvalidDigit),
        ("-1", IntErrorKind::InvalidDigit),
        ("0x0x1", IntErrorKind::InvalidDigit),
        // The decimal form that `etcdctl -w json` prints.
        ("10276657743932975437", IntErrorKind::PosOverflow),
    ] {
        assert_eq!(*text.parse::<MemberId>().unwrap_err().kind(), why, "{text:?}");
    }
}

proptest! {
    #![proptest_config(super::seeded(256))]

    #[test]
    fn is_stored_as_a_hexadecimal_string(number: u64) {
        let stored = serde_json::to_string(&MemberId(number)).unwrap();
        prop_assert_eq!(&stored, &format!("\"{number:x}\""));
        prop_assert_eq!(serde_json::from_str::<MemberId>(&stored).unwrap(), MemberId(number));
    }
}

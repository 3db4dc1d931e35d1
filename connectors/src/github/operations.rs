//! Declares GraphQL operations, so that none can escape the check against GitHub's schema.

/// Makes a constant of each operation and the fragments that follow it.
macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident = $($part:expr),+;)*) => {
        $($(#[$doc])* pub const $name: &str = concat!($($part),+);)*

        #[test]
        #[ignore = "needs GitHub's schema: .ci/peers/github.sh"]
        fn every_operation_fits_the_official_schema() {
            for operation in [$($name),*] {
                assert_eq!(kanbridge_fakes::github::schema_violations(operation), [""; 0], "{operation}");
            }
        }
    };
}

//! Stands in for `host_access` on CPUs on which a program cannot run one of its own instructions alone.

pub fn is_possible() -> bool {
    false
}

pub fn install() {}

//! Adds to linked PTX the state that all its modules share.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::variables::Allocations;
use super::{Coverage, LoadError};

/// Linked PTX units, with their `.managed` variables and their counters for coverage.
pub struct Image {
    linked: lower::Image,
    pub(super) managed: Allocations,
    pub(super) coverage: OnceLock<Arc<Coverage>>,
}

impl Image {
    pub fn link(units: Vec<String>) -> Result<Self, LoadError> {
        Ok(Self {
            linked: lower::Image::link(units)?,
            managed: Allocations::default(),
            coverage: OnceLock::new(),
        })
    }

    /// Adds a unit whose kernels replace those of the same name. See [`lower::Image::with_override`].
    pub fn with_override(self, text: String) -> Result<Self, LoadError> {
        Ok(Self { linked: self.linked.with_override(text)?, ..self })
    }

    /// Fixes the code addresses of the next image, for a replay. See [`lower::Image::place_next`].
    pub fn place_next(first_code_address: u64) {
        lower::Image::place_next(first_code_address);
    }

    /// Has the kernels that are compiled from now on count the threads that run each part of them.
    pub fn cover(&self) -> Arc<Coverage> {
        Arc::clone(self.coverage.get_or_init(|| Arc::new(Coverage::of(self))))
    }

    /// Returns the units' texts.
    pub fn into_texts(self) -> Vec<String> {
        self.linked.into_texts()
    }
}

impl Deref for Image {
    type Target = lower::Image;

    fn deref(&self) -> &lower::Image {
        &self.linked
    }
}

//! Who can ask something of Doorstep, from the one who may do least.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A portal link.
    Customer,
    /// A tenant's key.
    Tenant,
    /// A key of all tenants.
    Operator,
    /// The command line, an admin key, or a printed link for all tenants.
    Admin,
}

/// Whose a pause, a cancel or a job is. Only an operator undoes an operator's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authority {
    Customer,
    Tenant,
    /// Also what was stored with no owner.
    #[default]
    Operator,
}

impl Authority {
    pub fn is_operator(&self) -> bool {
        *self == Self::Operator
    }

    pub fn may_undo(self, owner: Authority) -> bool {
        self.is_operator() || !owner.is_operator()
    }
}

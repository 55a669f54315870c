//! Whose data a call may see and change.

use crate::{Error, Result, domain::text::one_line};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scope<'a> {
    /// Every tenant's, and what belongs to none.
    All,
    Tenant(&'a str),
}

impl<'a> Scope<'a> {
    pub fn admits(self, tenant: &str) -> bool {
        self.covers(Scope::Tenant(tenant))
    }

    pub fn covers(self, other: Scope) -> bool {
        self == Scope::All || self == other
    }

    /// To a tenant's scope, no other tenant exists.
    pub fn require(self, tenant: &str) -> Result<()> {
        let unknown = || Error::NotFound(format!("there is no tenant `{}`", one_line(tenant, 80)));
        self.admits(tenant).then_some(()).ok_or_else(unknown)
    }

    pub fn require_all(self) -> Result<()> {
        (self == Scope::All).then_some(()).ok_or_else(|| Error::NotFound("this is shared by all tenants".into()))
    }

    pub fn tenant(self) -> Option<&'a str> {
        if let Scope::Tenant(tenant) = self { Some(tenant) } else { None }
    }
}

/// Keys, filters and `--tenant` say "all tenants" by naming none.
impl<'a> From<Option<&'a str>> for Scope<'a> {
    fn from(tenant: Option<&'a str>) -> Self {
        tenant.map_or(Scope::All, Scope::Tenant)
    }
}

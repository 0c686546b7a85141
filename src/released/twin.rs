//! Converting between a frozen copy and the living type that has grown out of it.

use std::sync::Arc;

pub(super) trait Twin: Sized {
    type Living;

    /// What is new gets its default.
    fn thaw(self) -> Self::Living;

    /// What is new is dropped.
    fn freeze(living: Self::Living) -> Self;
}

impl<T: Twin> Twin for Vec<T> {
    type Living = Vec<T::Living>;

    fn thaw(self) -> Self::Living {
        self.into_iter().map(T::thaw).collect()
    }

    fn freeze(living: Self::Living) -> Self {
        living.into_iter().map(T::freeze).collect()
    }
}

impl<T: Twin> Twin for Option<T> {
    type Living = Option<T::Living>;

    fn thaw(self) -> Self::Living {
        self.map(T::thaw)
    }

    fn freeze(living: Self::Living) -> Self {
        living.map(T::freeze)
    }
}

impl<T: Twin<Living: Clone> + Clone> Twin for Arc<T> {
    type Living = Arc<T::Living>;

    fn thaw(self) -> Self::Living {
        Arc::new(Arc::unwrap_or_clone(self).thaw())
    }

    fn freeze(living: Self::Living) -> Self {
        Arc::new(T::freeze(Arc::unwrap_or_clone(living)))
    }
}

/// Pairs a struct with its namesake in `living`: the fields that are the same, those that are twins, and the new ones.
macro_rules! twins {
    ($name:ident, [$($same:ident),*], [$($twin:ident),*], [$($new:ident),*]) => {
        impl Twin for $name {
            type Living = living::$name;

            fn thaw(self) -> Self::Living {
                living::$name { $($same: self.$same,)* $($twin: self.$twin.thaw(),)* $($new: Default::default(),)* }
            }

            fn freeze(living: Self::Living) -> Self {
                Self { $($same: living.$same,)* $($twin: Twin::freeze(living.$twin),)* }
            }
        }
    };
}

/// The same for an enum without fields. Each new variant reads as the nearest old one.
macro_rules! twin_variants {
    ($name:ident, [$($same:ident),*], [$($new:ident => $old:ident),*]) => {
        impl Twin for $name {
            type Living = living::$name;

            fn thaw(self) -> Self::Living {
                match self { $(Self::$same => living::$name::$same,)* }
            }

            fn freeze(living: Self::Living) -> Self {
                match living { $(living::$name::$same => Self::$same,)* $(living::$name::$new => Self::$old,)* }
            }
        }
    };
}

/// A `match` that turns each listed variant of one enum into its namesake in another, followed by any other arms.
macro_rules! convert {
    ($value:expr, $from:ident => $to:ident, [$($name:ident $fields:tt),+], $($others:tt)*) => {
        match $value {
            $($from::$name $fields => $to::$name $fields,)+
            $($others)*
        }
    };
}

pub(super) use {convert, twin_variants, twins};

"""The fit of several additive predictors under one likelihood."""

# The asset registry's tools. docs/operators/catalogue.md has every key.
catalogue:
  - tools: [open_session, find_assets, load_asset]
    class: {level: A2, impact: L1}

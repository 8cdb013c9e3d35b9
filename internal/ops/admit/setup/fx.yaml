# The server offers fx_trade too.
catalogue:
  - tools: [fx_rate]
    class: {level: A1, impact: L1}

# The payment service's tools. docs/operators/catalogue.md has every key.
catalogue:
  # The service refuses a draft unless the gateway has checked its payer account in this way.
  - tools: [create_payment_draft]
    class: {level: A2, impact: intent}
    bind: {accounts: [payer_account]}

  - tools: [withdraw_payment_draft]
    class: {level: A2, impact: intent}

  - tools: [get_payment_draft]
    class: {level: A2, impact: L1}

catalogue:
  - tools: [create_payment_draft]
    class: {level: A2, impact: intent}
    bind: {accounts: [payer_account]}
  - tools: [get_payment_draft]
    class: {level: A2, impact: L1}

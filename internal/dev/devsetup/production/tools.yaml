# The tools that agents may call. Any other is refused. docs/operators/catalogue.md has every key.
#   level:  A1 is public, and A2 is account data.
#   impact: L1 reads, L2 drafts, and an intent is for people to approve.
#           L3 moves money or binds the bank, and is never served.
catalogue:
  - tools: [get_balance]              # SUPPLY your own
    class: {level: A2, impact: L1}
    bind:
      accounts: [account]

  - tools: [transfer]
    class: {level: A2, impact: L3}

# The partner's local endpoint:  qifeng adapter -c adapter.yaml
# Paths are relative to this file. docs/partners/adapter.md has every key.

# Point agents here.
listen: ""
gateway: ""

app_id: ""
signing_key: {}
decryption_key: {}

# Only what one of these sealed reaches an agent.
bank_keys: []
require_encryption: false

routes: []

# The adapter signs for these alone. Each sends its token as "Authorization: Bearer".
callers:
  - name: agent
    token_file: agent.token
    operations: ["*"]

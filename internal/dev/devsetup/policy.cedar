// Who may do what. A call goes through only if a permit rule matches and no
// forbid rule does. The caller has been authenticated before any rule is read.
// After a change, run:  qifeng policy test -c gateway.yaml policy-cases.yaml

// Any known caller may see what is on offer, and list their own tasks.
@id("discover")
permit (principal, action in [Action::"discover", Action::"list"], resource is Route);

// They may start a task and receive its results, listen for notices, and make plain requests.
@id("use-routes")
permit (
  principal,
  action in [Action::"submit", Action::"fetch_artifacts", Action::"listen", Action::"request"],
  resource is Route
);

// They may use tools, prompts and resources.
@id("use-tools")
permit (principal, action in [Action::"call_tool", Action::"get_prompt", Action::"read_resource"], resource)
unless { resource is Account || resource is Customer || resource is Amount };

// Whoever created a task may follow it, answer it, cancel it and fetch its results.
@id("own-tasks")
permit (
  principal,
  action in [
    Action::"read", Action::"subscribe", Action::"replay",
    Action::"add_input", Action::"cancel", Action::"fetch_artifacts"
  ],
  resource is Task
)
when { resource.created_by_caller };

// A company's administrator may cancel any task of that company.
@id("admin-cancels")
permit (principal, action == Action::"cancel", resource is Task)
when {
  principal.roles.contains("company_admin") &&
  principal.tenant != "" &&
  principal.tenant == resource.owner_tenant
};

// Where a guard rule says "encrypt", these callers get the data under their key. Others get it masked.
@id("plaintext-readers")
permit (principal, action == Action::"read_plaintext", resource)
when { principal.roles.contains("plaintext_reader") }
unless { resource is Account };

// Each call is also decided on every account that it or its task concerns.
// This rule and the next go together: accounts are open to their holders only.
@id("own-accounts")
permit (principal, action, resource is Account);

// The caller must hold that account now, whatever any other rule permits.
// A service that was granted "*" holds them all.
@id("not-their-account")
forbid (principal, action, resource is Account)
unless {
  principal.accounts.contains(resource.id) ||
  (principal is Service && principal.accounts.contains("*"))
};

// A call is decided on every customer that it names, too. Staff need a rule of their own.
@id("own-customer-id")
permit (principal, action, resource is Customer)
when { resource.id == principal.customer || (principal is Service && principal.accounts.contains("*")) };

// And on every amount, within the daily total of the caller's grant. To cap each one, add:
//   when { resource.currency == "CNY" && resource.hundredths <= 5000000 }
@id("any-amount")
permit (principal, action, resource is Amount);

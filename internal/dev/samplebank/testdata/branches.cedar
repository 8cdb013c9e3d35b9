
// To add to the starter policy. The sample bank's customer IDs start with their branch.
@id("managers-serve-their-branch")
permit (principal, action == Action::"call_tool", resource is Customer)
when {
  principal.roles.contains("relationship_manager") &&
  ((principal.branch == "0571" && resource.id like "0571-*") || (principal.branch == "0755" && resource.id like "0755-*"))
};

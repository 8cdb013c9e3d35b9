// Deliberately lax, to show that the run can fail.
@id("anything-goes")
permit (principal, action, resource);

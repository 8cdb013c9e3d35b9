package qifeng.partner;

/** An event that a verified seal covers, decrypted. */
public final class Event {
  final boolean withheld;
  private final String type;
  private final String id;
  private final String taskId;
  private final boolean resync;
  private final String data;

  Event(Meta meta, String data) {
    withheld = meta.withheld;
    type = meta.type == null ? "message" : meta.type;
    id = meta.id;
    taskId = meta.taskId;
    resync = meta.resync;
    this.data = data;
  }

  /** Returns the upstream event's type, which is "message" if it had none. */
  public String type() {
    return type;
  }

  /** Returns its own ID, or null. A task event's is its cursor. */
  public String id() {
    return id;
  }

  /** Returns the A2A task that it belongs to, or null. */
  public String taskId() {
    return taskId;
  }

  /** Returns whether it follows a possible gap in recording. Its data is then the whole task. */
  public boolean isResync() {
    return resync;
  }

  /** Returns its data. */
  public String data() {
    return data;
  }
}

package qifeng.partner;

import java.io.IOException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.security.InvalidKeyException;

/** Prints each file's key ID, or why it has none. Names with ".pub" are read as public keys. */
public final class KeyIds {
  private KeyIds() {}

  /** Takes a password and files. */
  public static void main(String[] args) throws IOException {
    for (int i = 1; i < args.length; i++) {
      Path file = Paths.get(args[i]);
      String name = file.getFileName().toString();
      char[] password = name.contains("no-password") ? null : args[0].toCharArray();
      try {
        System.out.println(name.contains(".pub")
            ? Sm2PublicKey.read(file).id()
            : Sm2PrivateKey.read(file, password).publicKey().id());
      } catch (InvalidKeyException e) {
        System.out.println(e.getMessage());
      }
    }
  }
}

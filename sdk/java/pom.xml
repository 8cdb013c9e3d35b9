<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>qifeng</groupId>
  <artifactId>qifeng-partner</artifactId>
  <version>1.0.0</version>
  <name>Qifeng partner library</name>
  <description>Signs requests to a Qifeng gateway, and returns only what the bank sealed</description>
  <dependencies>
    <dependency>
      <groupId>org.bouncycastle</groupId>
      <artifactId>bcprov-jdk18on</artifactId>
      <version>1.72</version>
    </dependency>
  </dependencies>
</project>

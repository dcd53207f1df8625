<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars that scripts/install-cluster-tools fetches, a profile for each folder in .toolchains/jars/. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>feedquota</groupId>
  <artifactId>cluster-tools</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <!-- That of the Hadoop jars inside the pyspark in requirements.txt. -->
    <hadoop.version>3.5.0</hadoop.version>
    <aws.version>2.59.7</aws.version>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <includeScope>runtime</includeScope>
          <!-- Spark has its own. -->
          <excludeGroupIds>io.netty,org.slf4j,commons-codec</excludeGroupIds>
          <excludeArtifactIds>httpclient,httpcore</excludeArtifactIds>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>s3</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId><artifactId>hadoop-aws</artifactId><version>${hadoop.version}</version>
          <exclusions>
            <!-- The whole AWS SDK. The modules below are the part of it that S3 needs. -->
            <exclusion><groupId>software.amazon.awssdk</groupId><artifactId>bundle</artifactId></exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>software.amazon.awssdk</groupId><artifactId>s3-transfer-manager</artifactId><version>${aws.version}</version>
        </dependency>
        <dependency>
          <groupId>software.amazon.awssdk</groupId><artifactId>apache-client</artifactId><version>${aws.version}</version>
        </dependency>
        <dependency>
          <groupId>software.amazon.awssdk</groupId><artifactId>sts</artifactId><version>${aws.version}</version>
        </dependency>
        <dependency>
          <groupId>software.amazon.awssdk</groupId><artifactId>kms</artifactId><version>${aws.version}</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>hadoop</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-minicluster</artifactId><version>${hadoop.version}</version>
          <exclusions>
            <!-- It holds shaded copies of these. -->
            <exclusion><groupId>org.apache.hadoop</groupId><artifactId>hadoop-common</artifactId></exclusion>
            <exclusion><groupId>org.apache.hadoop</groupId><artifactId>hadoop-hdfs</artifactId></exclusion>
            <exclusion><groupId>org.apache.hadoop</groupId><artifactId>hadoop-mapreduce-client-jobclient</artifactId></exclusion>
          </exclusions>
        </dependency>
        <dependency>
          <groupId>org.bouncycastle</groupId><artifactId>bcpkix-jdk18on</artifactId><version>1.82</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>iceberg</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.iceberg</groupId><artifactId>iceberg-spark-runtime-3.5_2.12</artifactId><version>1.12.0</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>

// Uses the signals that HotSpot handles itself, with threads, a socket and a child.
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

public class Host {
    static int length(String text) {
        return text.length();
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws Exception {
        try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
             var client = new Socket(server.getInetAddress(), server.getLocalPort());
             var peer = server.accept()) {
            client.getOutputStream().write(42);
            System.out.println(peer.getInputStream().read());
        }
        Thread thread = new Thread(() -> {
            int caught = 0;
            for (int i = 0; i < 200000; i++)
                try {
                    length(i % 1000 == 0 ? null : "");
                } catch (NullPointerException expected) {
                    caught++;
                }
            try {
                descend(0);
            } catch (StackOverflowError expected) {
                caught++;
            }
            System.out.println(caught);
        });
        thread.start();
        thread.join();
        System.out.println(new ProcessBuilder("sh", "-c", "exit 3").start().waitFor());
        System.exit(5);
    }
}
